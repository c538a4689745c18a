package dump

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
	if it.kind.GroupKind() != secretKind && !slices.ContainsFunc([]string{"applied", "/original", `"Secret"`}, func(word string) bool { return bytes.Contains(it.json, []byte(word)) }) {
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
	eachObject(obj, secretKind, func(secret map[string]any) {
		// Some controllers keep a token in an annotation. The other types require keys.
		unstructured.RemoveNestedField(secret, "metadata", "annotations")
		for _, field := range []string{"data", "stringData", "type", "immutable"} {
			delete(secret, field)
		}
	})
	eachField(obj.Object, "annotations", func(_ map[string]any, value any) {
		annotations, _ := value.(map[string]any)
		maps.DeleteFunc(annotations, func(key string, _ any) bool { return copiesObject.MatchString(key) })
	})
}

// eachObject visits obj if it is of a core kind, and the manifests of that kind that it holds, as a custom resource may.
func eachObject(obj *unstructured.Unstructured, kind schema.GroupKind, visit func(fields map[string]any)) {
	eachField(obj.Object, "kind", func(parent map[string]any, value any) {
		isReference := parent["metadata"] == nil && parent["name"] != nil
		if value == kind.Kind && parent["apiVersion"] == "v1" && !isReference {
			visit(parent)
		}
	})
}

// eachField visits the fields of one name at any depth, in a fixed order. So it also finds them in the pod templates
// of revisions and custom resources.
func eachField(value any, name string, visit func(parent map[string]any, value any)) {
	eachMatch(value, func(key string) bool { return key == name }, visit)
}

func eachMatch(value any, matches func(key string) bool, visit func(parent map[string]any, value any)) {
	switch value := value.(type) {
	case []any:
		for _, member := range value {
			eachMatch(member, matches, visit)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if matches(key) {
				visit(value, value[key])
			}
			eachMatch(value[key], matches, visit)
		}
	}
}

// holdsVariables matches env, and what custom resources call it: envs, envVars, extraEnv, environment and the like.
var holdsVariables = regexp.MustCompile(`(^env|Env)(s|ironment)?(Vars?|Variables)?$`)

// variable is an environment variable of the containers of one name.
type variable struct{ namespace, container, name string }

// redactor removes configuration values. It numbers the distinct values of each variable.
type redactor map[variable]map[string]int

// redact removes a ConfigMap's data, and the literal values of env. The first value of a variable becomes empty, and others
// become "redacted-2" and so on. Otherwise two revisions that differ in one value would look the same, and a
// controller could roll back to the older.
func (r redactor) redact(obj *unstructured.Unstructured) {
	if obj.GroupVersionKind().GroupKind() == crdKind {
		return
	}
	eachObject(obj, configMapKind, func(configMap map[string]any) {
		for _, field := range []string{"data", "binaryData", "immutable"} {
			delete(configMap, field)
		}
	})
	eachMatch(obj.Object, holdsVariables.MatchString, func(container map[string]any, env any) {
		standIn := func(name, value any) string {
			return r.standIn(variable{obj.GetNamespace(), fmt.Sprint(container["name"]), fmt.Sprint(name)}, fmt.Sprint(value))
		}
		redactEntry := func(name any, fields map[string]any) {
			if fields["value"] == nil && fields["valueFrom"] != nil {
				return
			}
			text := standIn(name, fields["value"])
			if delete(fields, "value"); text != "" {
				fields["value"] = text
			}
		}
		switch env := env.(type) {
		case []any:
			for i, entry := range env {
				switch entry := entry.(type) {
				case map[string]any:
					redactEntry(entry["name"], entry)
				case string:
					if name, value, assigns := strings.Cut(entry, "="); assigns {
						env[i] = name + "=" + standIn(name, value)
					}
				}
			}
		case map[string]any:
			for name, entry := range env {
				switch entry := entry.(type) {
				case map[string]any:
					redactEntry(name, entry)
				case string:
					env[name] = standIn(name, entry)
				}
			}
		}
	})
}

// standIn returns the text that replaces a value of a variable.
func (r redactor) standIn(v variable, value string) string {
	if r[v] == nil {
		r[v] = map[string]int{}
	}
	if r[v][value] = cmp.Or(r[v][value], len(r[v])+1); r[v][value] > 1 {
		return fmt.Sprint("redacted-", r[v][value])
	}
	return ""
}
