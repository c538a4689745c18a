package dump

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// copiesObject matches the annotations in which tools keep a copy of the whole object.
var copiesObject = regexp.MustCompile(`last-applied|^kapp\.k14s\.io/original$|^objectset\.rio\.cattle\.io/applied$`)

// fields decodes an item without its Go type, so that fields that are unknown here are kept.
func (it item) fields() (*unstructured.Unstructured, error) {
	obj := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(it.json, &obj.Object); err != nil {
		return nil, fmt.Errorf("%s: %w", it.place(), err)
	}
	obj.SetGroupVersionKind(it.kind)
	return obj, nil
}

// withoutSecrets returns an item's JSON after dropSecrets. It decodes only the items that this may change.
func withoutSecrets(it item) ([]byte, error) {
	if it.kind.GroupKind() != secretKind && !bytes.Contains(it.json, []byte("applied")) && !bytes.Contains(it.json, []byte("/original")) {
		return it.json, nil
	}
	obj, err := it.fields()
	if err != nil {
		return nil, err
	}
	dropSecrets(obj)
	return json.Marshal(obj.Object)
}

// dropSecrets removes a Secret's values, and the annotations that repeat an object's.
func dropSecrets(obj *unstructured.Unstructured) {
	if obj.GroupVersionKind().GroupKind() == secretKind {
		// Some controllers keep a token in an annotation. The other types require keys.
		obj.SetAnnotations(nil)
		for _, field := range []string{"data", "stringData", "type", "immutable"} {
			delete(obj.Object, field)
		}
	}
	eachField(obj.Object, "annotations", func(_ map[string]any, value any) {
		annotations, _ := value.(map[string]any)
		maps.DeleteFunc(annotations, func(key string, _ any) bool { return copiesObject.MatchString(key) })
	})
}

// eachField visits the fields of one name at any depth, in a fixed order. So it also finds them in the pod templates
// of revisions and custom resources.
func eachField(value any, name string, visit func(parent map[string]any, value any)) {
	switch value := value.(type) {
	case []any:
		for _, member := range value {
			eachField(member, name, visit)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if key == name {
				visit(value, value[key])
			}
			eachField(value[key], name, visit)
		}
	}
}

// variable is an environment variable of the containers of one name.
type variable struct{ namespace, container, name string }

// redactor removes configuration values. It numbers the distinct values of each variable.
type redactor map[variable]map[string]int

// redact removes a ConfigMap's data, and the literal values of env. The first value of a variable becomes empty, and others
// become "redacted-2" and so on. Otherwise two revisions that differ in one value would look the same, and a
// controller could roll back to the older.
func (r redactor) redact(obj *unstructured.Unstructured) {
	if obj.GroupVersionKind().GroupKind() == configMapKind {
		for _, field := range []string{"data", "binaryData", "immutable"} {
			delete(obj.Object, field)
		}
	}
	if obj.GroupVersionKind().GroupKind() == crdKind {
		return
	}
	eachField(obj.Object, "env", func(container map[string]any, env any) {
		entries, _ := env.([]any)
		for _, entry := range entries {
			fields, _ := entry.(map[string]any)
			if fields == nil || fields["value"] == nil && fields["valueFrom"] != nil {
				continue
			}
			v, value := variable{obj.GetNamespace(), fmt.Sprint(container["name"]), fmt.Sprint(fields["name"])}, fmt.Sprint(fields["value"])
			if r[v] == nil {
				r[v] = map[string]int{}
			}
			r[v][value] = cmp.Or(r[v][value], len(r[v])+1)
			if delete(fields, "value"); r[v][value] > 1 {
				fields["value"] = fmt.Sprint("redacted-", r[v][value])
			}
		}
	})
}
