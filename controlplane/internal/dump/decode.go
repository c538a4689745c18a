package dump

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/quantity"
)

// decoded is an item with its Go type, or unstructured if it is a custom resource.
type decoded struct {
	// object is nil if the item's version cannot be read.
	object kube.Object
	// unknownFields were dropped.
	unknownFields []string
}

// listIndex matches the indexes in a field's path.
var listIndex = regexp.MustCompile(`\[\d+\]`)

// decode returns an item in the version in which it is stored, with its defaults.
func (it item) decode() (d decoded, err error) {
	stored, builtIn := storedKinds()[it.kind.GroupKind()]
	if !builtIn {
		d.object, err = it.fields()
	} else if d, err = it.decodeBuiltIn(stored.GroupVersion()); err != nil {
		err = fmt.Errorf("%s: %s: %w", it.place(), it.kind.Kind, err)
	}
	if err != nil || d.object == nil {
		return d, err
	}
	if problem := damage(d.object); problem != "" {
		return d, fmt.Errorf("%s: %s %q %s", it.place(), it.kind.Kind, d.object.GetName(), problem)
	}
	return d, nil
}

func (it item) decodeBuiltIn(version schema.GroupVersion) (d decoded, err error) {
	scheme, data := kinds.Scheme(), it.json
	var obj runtime.Object = &apiextensionsv1.CustomResourceDefinition{}
	switch {
	case it.kind.GroupKind() == crdKind:
	case scheme.Recognizes(it.kind):
		obj, err = scheme.New(it.kind)
	case strings.Contains(it.kind.Version, "alpha") && it.kind.Group == resourcev1.GroupName:
		return d, nil
	default:
		// Other versions of a kind have the fields of the stored one, with one exception.
		if it.kind.Group == resourcev1.GroupName && it.kind.Version == "v1beta1" {
			data, err = it.withDevicesAsV1()
		}
		if err == nil {
			obj, err = scheme.New(version.WithKind(it.kind.Kind))
		}
	}
	if err = cmp.Or(err, quantity.CheckJSON(data, reflect.TypeOf(obj))); err != nil {
		return d, err
	}
	unknown, err := kjson.UnmarshalStrict(data, obj, kjson.DisallowUnknownFields)
	if err != nil {
		return d, err
	}
	for _, problem := range unknown {
		if field, ok := errors.AsType[kjson.FieldError](problem); ok {
			d.unknownFields = append(d.unknownFields, it.kind.Kind+"."+listIndex.ReplaceAllString(field.FieldPath(), ""))
		}
	}
	if crd, ok := obj.(*apiextensionsv1.CustomResourceDefinition); ok {
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(crd)
	} else if scheme.Default(obj); scheme.Recognizes(it.kind) && it.kind.Version != version.Version {
		if obj, err = scheme.ConvertToVersion(obj, runtime.InternalGroupVersioner); err != nil {
			return d, err
		}
	}
	obj.GetObjectKind().SetGroupVersionKind(version.WithKind(it.kind.Kind))
	d.object = obj.(kube.Object)
	return d, nil
}

// withDevicesAsV1 converts from resource.k8s.io/v1beta1, where a device's fields are under basic, and a request's are not under exactly.
func (it item) withDevicesAsV1() ([]byte, error) {
	obj, err := it.fields()
	if err != nil {
		return nil, err
	}
	eachField(obj.Object["spec"], "basic", func(device map[string]any, basic any) {
		fields, _ := basic.(map[string]any)
		maps.Copy(device, fields)
		delete(device, "basic")
	})
	eachField(obj.Object["spec"], "requests", func(_ map[string]any, value any) {
		requests, _ := value.([]any)
		for i, request := range requests {
			if fields, _ := request.(map[string]any); fields["deviceClassName"] != nil && fields["firstAvailable"] == nil {
				requests[i] = map[string]any{"name": fields["name"], "exactly": fields}
				delete(fields, "name")
			}
		}
	})
	return json.Marshal(obj.Object)
}

// damage says why no cluster can have held an object. It is not validation, which would reject what an older or a
// newer version of Kubernetes has accepted.
func damage(obj kube.Object) string {
	switch {
	case obj.GetName() == "":
		return "has no name"
	case len(content.IsPathSegmentName(obj.GetName()))+len(content.IsPathSegmentName(obj.GetNamespace())) > 0:
		return "has an invalid name or namespace"
	}
	if spec := podSpec(obj); spec != nil && len(spec.Containers) == 0 {
		return "has no containers: is the file cut short?"
	}
	var selector *metav1.LabelSelector
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		selector = obj.Spec.Selector
	case *appsv1.ReplicaSet:
		selector = obj.Spec.Selector
	case *appsv1.StatefulSet:
		selector = obj.Spec.Selector
	case *appsv1.DaemonSet:
		selector = obj.Spec.Selector
	case *corev1.ReplicationController:
		selector = &metav1.LabelSelector{MatchLabels: obj.Spec.Selector}
	default:
		return ""
	}
	if template := podstate.TemplateOf(obj); template == nil || selector == nil || !kube.Selector(selector).Matches(labels.Set(template.Labels)) {
		return "has no selector that matches its pod template"
	}
	return ""
}

// podSpec returns the spec of a pod or of a workload's template, or nil.
func podSpec(obj kube.Object) *corev1.PodSpec {
	if pod, ok := obj.(*corev1.Pod); ok {
		return &pod.Spec
	} else if template := podstate.TemplateOf(obj); template != nil {
		return &template.Spec
	}
	return nil
}
