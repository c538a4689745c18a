package objectbehavior

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ObjectBehaviorRecord stores which ObjectBehaviors have acted on one object, so that each
// acts once for a generation, also across restarts. Its name is the object's UID.
// Deleting it makes the behaviors act again.
// +k8s:openapi-gen=true
type ObjectBehaviorRecord struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// The object.
	Object ObjectReference `json:"object"`
	// The latest run of each behavior.
	// +listType=atomic
	Runs []ObjectBehaviorRun `json:"runs,omitempty"`
}

// ObjectReference names an object of any resource.
// +k8s:openapi-gen=true
type ObjectReference struct {
	// The resource, as PLURAL.GROUP.
	Resource string `json:"resource"`
	// The namespace, if the resource has them.
	Namespace string `json:"namespace,omitempty"`
	// The name.
	Name string `json:"name"`
}

// ObjectBehaviorRun is one behavior's action on one generation of an object.
// +k8s:openapi-gen=true
type ObjectBehaviorRun struct {
	// The behavior's name.
	Behavior string `json:"behavior"`
	// The behavior's UID and generation. An edited or recreated behavior runs again.
	Revision string `json:"revision"`
	// The object's generation.
	Generation int64 `json:"generation"`
	// When the run is or was due.
	Due metav1.MicroTime `json:"due"`
	// Whether the behavior is not due at all, because its `when` does not hold.
	Unmatched bool `json:"unmatched,omitempty"`
	// Whether the run has succeeded.
	Done bool `json:"done,omitempty"`
	// Why the latest attempt failed.
	Error string `json:"error,omitempty"`
	// Whether the failed run is retried. One whose expression failed waits for a change instead.
	Retrying bool `json:"retrying,omitempty"`
	// How many runs in a row were each triggered within a second of the one before.
	Streak int32 `json:"streak,omitempty"`
}

// ObjectBehaviorRecordList is a list of ObjectBehaviorRecords.
// +k8s:openapi-gen=true
type ObjectBehaviorRecordList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// The ObjectBehaviorRecords.
	Items []ObjectBehaviorRecord `json:"items"`
}

// Revision is what ObjectBehaviorRun.Revision holds for the behavior as it is now.
func (b *ObjectBehavior) Revision() string { return fmt.Sprintf("%s/%d", b.UID, b.Generation) }

// Pending tells whether the run is waiting for its delay to end.
func (r ObjectBehaviorRun) Pending() bool { return !r.Unmatched && !r.Done && r.Error == "" }

// DeepCopyInto makes out share nothing with r.
func (r *ObjectBehaviorRecord) DeepCopyInto(out *ObjectBehaviorRecord) {
	*out = *r
	r.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Runs = slices.Clone(r.Runs)
}

// DeepCopyObject implements runtime.Object.
func (r *ObjectBehaviorRecord) DeepCopyObject() runtime.Object {
	out := &ObjectBehaviorRecord{}
	r.DeepCopyInto(out)
	return out
}

// DeepCopyObject implements runtime.Object.
func (l *ObjectBehaviorRecordList) DeepCopyObject() runtime.Object {
	out := &ObjectBehaviorRecordList{TypeMeta: l.TypeMeta, ListMeta: *l.ListMeta.DeepCopy(), Items: slices.Clone(l.Items)}
	for i := range l.Items {
		l.Items[i].DeepCopyInto(&out.Items[i])
	}
	return out
}

// OpenAPIModelName names the type in OpenAPI documents.
func (ObjectBehaviorRecord) OpenAPIModelName() string { return modelPrefix + "ObjectBehaviorRecord" }

// OpenAPIModelName names the type in OpenAPI documents.
func (ObjectReference) OpenAPIModelName() string { return modelPrefix + "ObjectReference" }

// OpenAPIModelName names the type in OpenAPI documents.
func (ObjectBehaviorRun) OpenAPIModelName() string { return modelPrefix + "ObjectBehaviorRun" }

// OpenAPIModelName names the type in OpenAPI documents.
func (ObjectBehaviorRecordList) OpenAPIModelName() string {
	return modelPrefix + "ObjectBehaviorRecordList"
}

// IsFor tells whether the run is for the present versions of a behavior and an object.
func (r ObjectBehaviorRun) IsFor(b *ObjectBehavior, obj metav1.Object) bool {
	return r.Revision == b.Revision() && r.Generation == obj.GetGeneration()
}
