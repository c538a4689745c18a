// Package operator is a small controller-runtime operator, here for the sake of its
// tests. A Database gets a StatefulSet, a new key every hour, a backup Job whenever it asks for one,
// and a new primary when the old one fails.
package operator

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Database is the operator's custom resource.
type Database struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              DatabaseSpec   `json:"spec"`
	Status            DatabaseStatus `json:"status,omitzero"`
}

// DatabaseSpec is what a user wants.
type DatabaseSpec struct {
	// Replicas must be odd, for a quorum.
	Replicas int32 `json:"replicas"`
	// Backup asks for a backup each time that it grows.
	Backup int32 `json:"backup,omitempty"`
}

// DatabaseStatus is what the operator has seen and done.
type DatabaseStatus struct {
	// Backup is the latest backup that has been started, and BackupJob is the name of its Job.
	Backup    int32  `json:"backup,omitempty"`
	BackupJob string `json:"backupJob,omitempty"`
	// Primary is the member that takes writes.
	Primary string `json:"primary,omitempty"`
	// KeyVersion grows each hour.
	KeyVersion int64              `json:"keyVersion,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// DatabaseList is a list of Databases.
type DatabaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Database `json:"items"`
}

// AddToScheme registers the types.
func AddToScheme(scheme *runtime.Scheme) error {
	version := schema.GroupVersion{Group: "example.com", Version: "v1"}
	scheme.AddKnownTypes(version, &Database{}, &DatabaseList{})
	metav1.AddToGroupVersion(scheme, version)
	return nil
}

func (d *Database) deepCopy() *Database {
	out := *d
	out.ObjectMeta, out.Status.Conditions = *d.ObjectMeta.DeepCopy(), slices.Clone(d.Status.Conditions)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (d *Database) DeepCopyObject() runtime.Object { return d.deepCopy() }

// DeepCopyObject implements runtime.Object.
func (l *DatabaseList) DeepCopyObject() runtime.Object {
	out := &DatabaseList{TypeMeta: l.TypeMeta, ListMeta: *l.ListMeta.DeepCopy()}
	for i := range l.Items {
		out.Items = append(out.Items, *l.Items[i].deepCopy())
	}
	return out
}
