// Package manifest reads manifests as people save them, and applies them.
package manifest

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/minicp-dev/minicp/internal/yamlfile"
)

// Object is one object of a manifest.
type Object struct {
	*unstructured.Unstructured
	// Source names the file and the document, for errors.
	Source string
}

// Parse reads the YAML or JSON documents of one file, and the items of any List among them.
func Parse(name string, data []byte) ([]Object, error) {
	var r reader
	err := r.parse(name, data)
	return r.objects, err
}

// reader collects the objects of one or more files.
type reader struct {
	yaml    yamlfile.Reader
	objects []Object
}

func (r *reader) parse(name string, data []byte) error {
	documents, err := r.yaml.Documents(data)
	if err != nil {
		return fmt.Errorf("%s, %w", name, err)
	}
	for _, document := range documents {
		var content map[string]any
		// A document that is not a mapping is reported as having no kind.
		_ = utiljson.Unmarshal(document.JSON, &content)
		if err := r.add(Object{&unstructured.Unstructured{Object: content}, fmt.Sprintf("%s, document %d", name, document.Number)}); err != nil {
			return err
		}
	}
	return nil
}

// add takes an object, or the items of a list.
func (r *reader) add(obj Object) error {
	if obj.GetAPIVersion() == "" || obj.GetKind() == "" {
		return fmt.Errorf("%s is no Kubernetes object: it needs an apiVersion and a kind", obj.Source)
	}
	itemKind, isList := strings.CutSuffix(obj.GetKind(), "List")
	items, hasItems := obj.Object["items"].([]any)
	// A custom resource may have items too, and its kind may end in List. It has a name.
	if obj.GetName() != "" && obj.GetKind() != "List" || !isList && !hasItems {
		if err := check(obj.Unstructured); err != nil {
			return fmt.Errorf("%s: %w", obj.Source, err)
		}
		r.objects = append(r.objects, obj)
		return nil
	}
	if value, given := obj.Object["items"]; !given || value != nil && !hasItems {
		return fmt.Errorf("%s: a %s needs a list under the key items", obj.Source, obj.GetKind())
	}
	for i, item := range items {
		content, _ := item.(map[string]any)
		member := &unstructured.Unstructured{Object: content}
		if member.GetKind() == "" && member.GetAPIVersion() == "" {
			member.SetAPIVersion(obj.GetAPIVersion())
			member.SetKind(itemKind)
		}
		if err := r.add(Object{member, fmt.Sprintf("%s, item %d", obj.Source, i+1)}); err != nil {
			return err
		}
	}
	return nil
}
