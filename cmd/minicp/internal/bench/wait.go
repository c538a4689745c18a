package bench

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/jsonpath"
)

// Wait is a state that objects must reach. It is not safe for concurrent use.
type Wait struct {
	// kind is spelled as kubectl takes it. Empty means the workloads among the manifests, or else all that is copied.
	kind, text string
	// Without a path, it waits for the condition to have the value. With one, an empty value accepts any.
	condition, value string
	path             *jsonpath.JSONPath
}

// ParseWait reads "[KIND:]condition=TYPE[=STATUS]" or "[KIND:]jsonpath={PATH}[=VALUE]", as `kubectl wait --for` takes them.
func ParseWait(text string) (Wait, error) {
	w := Wait{text: text}
	form, rest, _ := strings.Cut(text, "=")
	if kind, after, ok := strings.Cut(form, ":"); ok {
		w.kind, form = kind, after
	}
	end := strings.LastIndex(rest, "}") + 1
	switch {
	case form == "condition" && rest != "":
		w.condition, w.value, _ = strings.Cut(rest, "=")
		w.value = cmp.Or(w.value, "True")
		return w, nil
	case form == "jsonpath" && strings.HasPrefix(rest, "{") && end > 0 && (end == len(rest) || rest[end] == '='):
		w.path, w.value = jsonpath.New("wait").AllowMissingKeys(true), strings.TrimPrefix(rest[end:], "=")
		if err := w.path.Parse(rest[:end]); err != nil {
			return w, fmt.Errorf("--wait %s: %w", text, err)
		}
		return w, nil
	}
	return w, fmt.Errorf("--wait %s: write [KIND:]condition=Ready or [KIND:]jsonpath={.status.phase}=Done", text)
}

func (w Wait) metBy(obj *unstructured.Unstructured) bool {
	if w.path != nil {
		var found strings.Builder
		return w.path.Execute(&found, obj.Object) == nil && found.Len() > 0 && (w.value == "" || found.String() == w.value)
	}
	conditions, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "status", "conditions")
	items, _ := conditions.([]any)
	for _, item := range items {
		fields, _ := item.(map[string]any)
		kind, _ := fields["type"].(string)
		status, _ := fields["status"].(string)
		observed, _ := fields["observedGeneration"].(int64)
		if strings.EqualFold(kind, w.condition) {
			return strings.EqualFold(status, w.value) && (observed == 0 || observed >= obj.GetGeneration())
		}
	}
	return false
}
