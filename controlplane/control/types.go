// Package control defines the API objects in minicp.dev/v1alpha1 through which any client
// can use a cluster's clock, faults, routes and history. None of them is stored in etcd.
package control

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is that of all kinds in this package.
var GroupVersion = schema.GroupVersion{Group: "minicp.dev", Version: "v1alpha1"}

// ClockName is the name of the one Clock.
const ClockName = "cluster"

// Clock is the cluster's time.
// +k8s:openapi-gen=true
type Clock struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// The time now.
	Status ClockStatus `json:"status"`
}

// ClockStatus is a reading of the cluster's clock.
// +k8s:openapi-gen=true
type ClockStatus struct {
	// The cluster's time.
	Now metav1.MicroTime `json:"now"`
	// How far the clock has been advanced beyond wall time.
	Offset metav1.Duration `json:"offset"`
}

// ClockList is a list of Clocks.
// +k8s:openapi-gen=true
type ClockList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// The Clocks.
	Items []Clock `json:"items"`
}

// Advance moves the cluster's clock forward when it is created. The response comes once the cluster has settled.
// +k8s:openapi-gen=true
type Advance struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// How far to move the clock.
	Spec AdvanceSpec `json:"spec"`
	// The time afterwards.
	// +optional
	Status ClockStatus `json:"status,omitzero"`
}

// AdvanceSpec says how far to move the clock.
// +k8s:openapi-gen=true
type AdvanceSpec struct {
	// A duration, such as 90s or 24h.
	Duration string `json:"duration"`
}

// Settle is answered, when it is created, once the built-in components have nothing left to do.
// +k8s:openapi-gen=true
type Settle struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// What else to wait for.
	// +optional
	Spec SettleSpec `json:"spec,omitzero"`
	// The time afterwards.
	// +optional
	Status ClockStatus `json:"status,omitzero"`
}

// SettleSpec can extend a Settle to other clients.
// +k8s:openapi-gen=true
type SettleSpec struct {
	// Also wait until no client has written anything but Leases and Events for this much wall time, such as 2s.
	QuietFor string `json:"quietFor,omitempty"`
}

// Route sends the webhook, conversion and APIService calls for a Service to an address, until it is deleted or the process ends.
// +k8s:openapi-gen=true
type Route struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// The Service and the address.
	Spec RouteSpec `json:"spec"`
}

// RouteSpec pairs a Service with an address.
// +k8s:openapi-gen=true
type RouteSpec struct {
	// The Service, as NAMESPACE/NAME.
	Service string `json:"service"`
	// Where its server listens, as HOST:PORT.
	Address string `json:"address"`
}

// RouteList is a list of Routes.
// +k8s:openapi-gen=true
type RouteList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// The Routes.
	Items []Route `json:"items"`
}
