// Package objectbehavior defines ObjectBehavior, which stands in for an operator.
package objectbehavior

import (
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/internal/kube"
)

// GroupVersion is that of ObjectBehavior and ObjectBehaviorRecord.
var GroupVersion = schema.GroupVersion{Group: "minicp.dev", Version: "v1alpha1"}

// The resources.
var (
	Behaviors = GroupVersion.WithResource("objectbehaviors")
	Records   = GroupVersion.WithResource("objectbehaviorrecords")
)

// AddToScheme registers both kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &ObjectBehavior{}, &ObjectBehaviorList{}, &ObjectBehaviorRecord{}, &ObjectBehaviorRecordList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// ObjectBehavior stands in for an operator. Once for each generation of the objects
// that it selects, it creates objects and sets conditions and status fields.
// +k8s:openapi-gen=true
type ObjectBehavior struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// Which objects are selected, and what is done for each.
	Spec ObjectBehaviorSpec `json:"spec"`
	// Set by the server.
	// +optional
	Status ObjectBehaviorStatus `json:"status,omitzero"`
}

// ObjectBehaviorSpec selects objects and says what to do for each. Values in conditions,
// status and create may hold CEL expressions, written ${object.spec.name}.
// +k8s:openapi-gen=true
type ObjectBehaviorSpec struct {
	// The resource, as PLURAL.GROUP, such as certificates.cert-manager.io.
	Resource string `json:"resource"`
	// The namespaces of the objects. Empty means all.
	// +listType=atomic
	Namespaces []string `json:"namespaces,omitempty"`
	// The labels of the objects. Unset means all.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// A CEL expression over object, which must be true for the behavior to act.
	When string `json:"when,omitempty"`
	// How long to wait before acting, on the cluster's clock, such as 2s.
	After string `json:"after,omitempty"`
	// Conditions to set in the object's status. Those of other types are kept.
	// +listType=atomic
	Conditions []ObjectCondition `json:"conditions,omitempty"`
	// Fields to merge into the object's status. null removes a field.
	Status *runtime.RawExtension `json:"status,omitempty"`
	// Objects to create. They are owned by the selected object, and default to its namespace.
	// +listType=atomic
	Create []runtime.RawExtension `json:"create,omitempty"`
}

// ObjectCondition is a condition to set.
// +k8s:openapi-gen=true
type ObjectCondition struct {
	// The condition's type, such as Ready.
	Type string `json:"type"`
	// "True", "False" or "Unknown". An expression may also give a boolean.
	Status string `json:"status"`
	// The condition's reason. The default is Simulated.
	Reason string `json:"reason,omitempty"`
	// The condition's message.
	Message string `json:"message,omitempty"`
}

// ObjectBehaviorStatus is what the server records about a behavior.
// +k8s:openapi-gen=true
type ObjectBehaviorStatus struct {
	// The user who last changed the spec. The behavior reads and writes as this user.
	// +optional
	Author authenticationv1.UserInfo `json:"author,omitzero"`
}

// ObjectBehaviorList is a list of ObjectBehaviors.
// +k8s:openapi-gen=true
type ObjectBehaviorList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// The ObjectBehaviors.
	Items []ObjectBehavior `json:"items"`
}

// GroupResource returns the selected resource.
func (b *ObjectBehavior) GroupResource() schema.GroupResource {
	return schema.ParseGroupResource(b.Spec.Resource)
}

// Selects tells whether an object of the behavior's resource matches its namespaces and selector.
func (b *ObjectBehavior) Selects(obj metav1.Object) bool {
	return (len(b.Spec.Namespaces) == 0 || slices.Contains(b.Spec.Namespaces, obj.GetNamespace())) &&
		(b.Spec.Selector == nil || kube.Selector(b.Spec.Selector).Matches(labels.Set(obj.GetLabels())))
}

// WritesStatus tells whether the behavior sets any condition or status field.
func (b *ObjectBehavior) WritesStatus() bool {
	return len(b.Spec.Conditions) > 0 || b.Spec.Status != nil
}

// DeepCopyInto makes out share nothing with b.
func (b *ObjectBehavior) DeepCopyInto(out *ObjectBehavior) {
	*out = *b
	b.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	b.Status.Author.DeepCopyInto(&out.Status.Author)
	spec := &out.Spec
	spec.Namespaces, spec.Selector = slices.Clone(spec.Namespaces), spec.Selector.DeepCopy()
	spec.Conditions, spec.Status, spec.Create = slices.Clone(spec.Conditions), spec.Status.DeepCopy(), slices.Clone(spec.Create)
	for i := range spec.Create {
		b.Spec.Create[i].DeepCopyInto(&spec.Create[i])
	}
}

// DeepCopyObject implements runtime.Object.
func (b *ObjectBehavior) DeepCopyObject() runtime.Object {
	out := &ObjectBehavior{}
	b.DeepCopyInto(out)
	return out
}

// DeepCopyObject implements runtime.Object.
func (l *ObjectBehaviorList) DeepCopyObject() runtime.Object {
	out := &ObjectBehaviorList{TypeMeta: l.TypeMeta, ListMeta: *l.ListMeta.DeepCopy(), Items: slices.Clone(l.Items)}
	for i := range l.Items {
		l.Items[i].DeepCopyInto(&out.Items[i])
	}
	return out
}

const modelPrefix = "dev.minicp.v1alpha1."

// OpenAPIModelName names the type in OpenAPI documents.
func (ObjectBehavior) OpenAPIModelName() string { return modelPrefix + "ObjectBehavior" }

// OpenAPIModelName names the type in OpenAPI documents.
func (ObjectBehaviorSpec) OpenAPIModelName() string { return modelPrefix + "ObjectBehaviorSpec" }

// OpenAPIModelName names the type in OpenAPI documents.
func (ObjectCondition) OpenAPIModelName() string { return modelPrefix + "ObjectCondition" }

// OpenAPIModelName names the type in OpenAPI documents.
func (ObjectBehaviorStatus) OpenAPIModelName() string { return modelPrefix + "ObjectBehaviorStatus" }

// OpenAPIModelName names the type in OpenAPI documents.
func (ObjectBehaviorList) OpenAPIModelName() string { return modelPrefix + "ObjectBehaviorList" }
