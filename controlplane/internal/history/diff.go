package history

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds"
	"github.com/minicp-dev/minicp/internal/podsummary"
)

const (
	maxValueBytes = 200
	maxChanges    = 500
)

// decoder reads every kind that is stored as protobuf.
var decoder = sync.OnceValue(func() runtime.Decoder {
	scheme := kinds.ExternalScheme()
	utilruntime.Must(errors.Join(apiextensionsv1.AddToScheme(scheme), apiregistrationv1.AddToScheme(scheme)))
	return protobuf.NewSerializer(scheme, scheme)
})

// decoded is what is worked out from an entry's bytes.
type decoded struct {
	changes  []control.Change
	state    *control.State
	identity metav1.ObjectMeta // only the UID and the owners
}

func isJSON(stored []byte) bool { return bytes.HasPrefix(stored, []byte("{")) }

// fieldsOf returns nil for bytes that cannot be decoded. A built-in object is also returned as its type.
func fieldsOf(stored []byte) (fields map[string]any, typed runtime.Object) {
	if isJSON(stored) {
		_ = utiljson.Unmarshal(stored, &fields)
	} else if obj, _, err := decoder().Decode(stored, nil, nil); err == nil {
		fields, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
		typed = obj
	}
	for _, name := range []string{"resourceVersion", "managedFields", "generation"} {
		unstructured.RemoveNestedField(fields, "metadata", name)
	}
	return fields, typed
}

// metadata returns the UID and the owners of the entry's object.
func (e *entry) metadata() metav1.ObjectMeta {
	if e.secret != nil {
		return e.secret.identity
	}
	stored := e.after
	if stored == nil {
		stored = e.before
	}
	// In protobuf, the metadata is field 1 of every kind.
	var (
		obj      metav1.PartialObjectMetadata
		envelope runtime.Unknown
	)
	if isJSON(stored) {
		_ = utiljson.Unmarshal(stored, &obj)
	} else if _, _, err := decoder().Decode(stored, nil, &envelope); err == nil {
		_ = obj.Unmarshal(envelope.Raw)
	}
	return metav1.ObjectMeta{UID: obj.UID, OwnerReferences: obj.OwnerReferences}
}

func (e *entry) decode() (d decoded) {
	if e.secret != nil {
		return *e.secret
	}
	isSecret := e.object.Resource == "secrets"
	if isSecret {
		d.identity = e.metadata()
	}
	if e.before == nil && e.after == nil {
		return d
	} else if e.after == nil {
		d.state = stateOf(fieldsOf(e.before))
		d.state.Status, d.state.Health = "Deleted", string(podsummary.Gone)
		return d
	}
	after, typed := fieldsOf(e.after)
	if d.state = stateOf(after, typed); e.before == nil {
		return d
	}
	before, _ := fieldsOf(e.before)
	diff("", before, after, func(field string, old, current any) {
		change := control.Change{Field: cut(field, maxValueBytes)}
		if !isSecret && !strings.HasSuffix(field, corev1.LastAppliedConfigAnnotation) {
			change.Old, change.New = valueText(old), valueText(current)
		}
		if len(d.changes) < maxChanges {
			d.changes = append(d.changes, change)
		}
	})
	return d
}

// diff reports each leaf that differs. The items of a list are paired by their name or type if they all have one, as
// in spec.containers[app].image. Any other list is one value.
func diff(path string, old, current any, report func(field string, old, current any)) {
	if reflect.DeepEqual(old, current) {
		return
	}
	before, wasContainer := children(path, old)
	after, isContainer := children(path, current)
	if !wasContainer || !isContainer || len(before)+len(after) == 0 {
		report(path, old, current)
		return
	}
	for _, child := range sets.List(sets.KeySet(before).Union(sets.KeySet(after))) {
		diff(child, before[child], after[child], report)
	}
}

// children returns a value's fields or keyed items by their paths. nil counts as a value without any.
func children(path string, value any) (byPath map[string]any, ok bool) {
	byPath = map[string]any{}
	switch value := value.(type) {
	case nil:
		return byPath, true
	case map[string]any:
		for name, child := range value {
			byPath[strings.TrimPrefix(path+"."+name, ".")] = child
		}
		return byPath, true
	case []any:
		for _, item := range value {
			fields, _ := item.(map[string]any)
			name, _ := fields["name"].(string)
			kind, _ := fields["type"].(string)
			if key := cmp.Or(name, kind); key != "" {
				byPath[path+"["+key+"]"] = item
			}
		}
		return byPath, len(byPath) == len(value)
	}
	return nil, false
}

func valueText(value any) string {
	if value == nil {
		return ""
	}
	// The value came from JSON.
	text, _ := json.Marshal(value)
	return cut(string(text), maxValueBytes)
}

func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}
