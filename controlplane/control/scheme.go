package control

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// AddToScheme registers the kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Clock{}, &ClockList{}, &Advance{}, &Settle{}, &Fault{}, &FaultList{}, &Route{}, &RouteList{}, &Write{}, &WriteList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	// QueryOf checks the fields.
	return scheme.AddFieldLabelConversionFunc(GroupVersion.WithKind("Write"), func(label, value string) (string, string, error) { return label, value, nil })
}

func copyItems[T any, P interface {
	*T
	runtime.Object
}](items []T) []T {
	items = slices.Clone(items)
	for i := range items {
		items[i] = *P(&items[i]).DeepCopyObject().(P)
	}
	return items
}

// DeepCopyObject implements runtime.Object.
func (o *Clock) DeepCopyObject() runtime.Object {
	out := *o
	o.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (l *ClockList) DeepCopyObject() runtime.Object {
	return &ClockList{l.TypeMeta, *l.ListMeta.DeepCopy(), copyItems(l.Items)}
}

// DeepCopyObject implements runtime.Object.
func (o *Advance) DeepCopyObject() runtime.Object {
	out := *o
	o.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (o *Settle) DeepCopyObject() runtime.Object {
	out := *o
	o.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (o *Fault) DeepCopyObject() runtime.Object {
	out := *o
	o.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (l *FaultList) DeepCopyObject() runtime.Object {
	return &FaultList{l.TypeMeta, *l.ListMeta.DeepCopy(), copyItems(l.Items)}
}

// DeepCopyObject implements runtime.Object.
func (o *Route) DeepCopyObject() runtime.Object {
	out := *o
	o.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (l *RouteList) DeepCopyObject() runtime.Object {
	return &RouteList{l.TypeMeta, *l.ListMeta.DeepCopy(), copyItems(l.Items)}
}

// DeepCopyObject implements runtime.Object.
func (w *Write) DeepCopyObject() runtime.Object {
	out := *w
	w.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Changes = slices.Clone(w.Changes)
	if w.Cause != nil {
		out.Cause = new(*w.Cause)
	}
	if w.State != nil {
		out.State = new(*w.State)
		out.State.Owner, out.State.Labels = w.State.Owner.DeepCopy(), maps.Clone(w.State.Labels)
	}
	return &out
}

// DeepCopyObject implements runtime.Object.
func (l *WriteList) DeepCopyObject() runtime.Object {
	return &WriteList{l.TypeMeta, *l.ListMeta.DeepCopy(), copyItems(l.Items)}
}

const modelPrefix = "dev.minicp.v1alpha1."

// OpenAPIModelName names the type in OpenAPI documents.
func (Clock) OpenAPIModelName() string { return modelPrefix + "Clock" }

// OpenAPIModelName names the type in OpenAPI documents.
func (ClockStatus) OpenAPIModelName() string { return modelPrefix + "ClockStatus" }

// OpenAPIModelName names the type in OpenAPI documents.
func (ClockList) OpenAPIModelName() string { return modelPrefix + "ClockList" }

// OpenAPIModelName names the type in OpenAPI documents.
func (Advance) OpenAPIModelName() string { return modelPrefix + "Advance" }

// OpenAPIModelName names the type in OpenAPI documents.
func (AdvanceSpec) OpenAPIModelName() string { return modelPrefix + "AdvanceSpec" }

// OpenAPIModelName names the type in OpenAPI documents.
func (Settle) OpenAPIModelName() string { return modelPrefix + "Settle" }

// OpenAPIModelName names the type in OpenAPI documents.
func (SettleSpec) OpenAPIModelName() string { return modelPrefix + "SettleSpec" }

// OpenAPIModelName names the type in OpenAPI documents.
func (Fault) OpenAPIModelName() string { return modelPrefix + "Fault" }

// OpenAPIModelName names the type in OpenAPI documents.
func (FaultSpec) OpenAPIModelName() string { return modelPrefix + "FaultSpec" }

// OpenAPIModelName names the type in OpenAPI documents.
func (FaultStatus) OpenAPIModelName() string { return modelPrefix + "FaultStatus" }

// OpenAPIModelName names the type in OpenAPI documents.
func (FaultList) OpenAPIModelName() string { return modelPrefix + "FaultList" }

// OpenAPIModelName names the type in OpenAPI documents.
func (Route) OpenAPIModelName() string { return modelPrefix + "Route" }

// OpenAPIModelName names the type in OpenAPI documents.
func (RouteSpec) OpenAPIModelName() string { return modelPrefix + "RouteSpec" }

// OpenAPIModelName names the type in OpenAPI documents.
func (RouteList) OpenAPIModelName() string { return modelPrefix + "RouteList" }

// OpenAPIModelName names the type in OpenAPI documents.
func (Write) OpenAPIModelName() string { return modelPrefix + "Write" }

// OpenAPIModelName names the type in OpenAPI documents.
func (Object) OpenAPIModelName() string { return modelPrefix + "Object" }

// OpenAPIModelName names the type in OpenAPI documents.
func (Change) OpenAPIModelName() string { return modelPrefix + "Change" }

// OpenAPIModelName names the type in OpenAPI documents.
func (Cause) OpenAPIModelName() string { return modelPrefix + "Cause" }

// OpenAPIModelName names the type in OpenAPI documents.
func (WriteList) OpenAPIModelName() string { return modelPrefix + "WriteList" }

// OpenAPIModelName names the type in OpenAPI documents.
func (State) OpenAPIModelName() string { return modelPrefix + "State" }
