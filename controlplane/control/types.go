// Package control defines the API objects in minicp.dev/v1alpha1 through which any client
// can use a cluster's clock, faults, routes and history. None of them is stored in etcd.
package control

import (
	"encoding/json"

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

// Fault makes the API server fail, delay or drop chosen requests, until it is deleted or the process ends.
// +k8s:openapi-gen=true
type Fault struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// Which requests are affected, and how.
	Spec FaultSpec `json:"spec"`
	// Set by the server.
	// +optional
	Status FaultStatus `json:"status"`
}

// FaultSpec selects requests, of which an empty field matches all, and says what happens to them.
// +k8s:openapi-gen=true
type FaultSpec struct {
	// The user's name.
	User string `json:"user,omitempty"`
	// get, list, watch, create, update, patch, delete or deletecollection.
	Verb string `json:"verb,omitempty"`
	// A plural, with an optional group and subresource: pods, deployments/status, widgets.example.com.
	Resource string `json:"resource,omitempty"`
	// The object's namespace.
	Namespace string `json:"namespace,omitempty"`
	// The object's name.
	Name string `json:"name,omitempty"`
	// Affect only this many requests.
	Times int `json:"times,omitempty"`
	// Affect only this share of the requests, from 0 to 1.
	Probability float64 `json:"probability,omitempty"`
	// Chooses that share.
	Seed uint64 `json:"seed,omitempty"`
	// Respond with this HTTP status, without executing the request.
	Status int `json:"status,omitempty"`
	// Delay the request by this much wall time, such as 200ms.
	Latency string `json:"latency,omitempty"`
	// Execute the request, and then abort the response.
	LoseReply bool `json:"loseReply,omitempty"`
	// Delay a watch's events, such as by 2s.
	WatchDelay string `json:"watchDelay,omitempty"`
	// End a watch as a timeout does.
	CloseWatch bool `json:"closeWatch,omitempty"`
	// End a watch with 410 Gone.
	ExpireWatch bool `json:"expireWatch,omitempty"`
}

// FaultStatus counts a fault's effects.
// +k8s:openapi-gen=true
type FaultStatus struct {
	// How many requests it has affected.
	// +optional
	Fired int `json:"fired"`
}

// FaultList is a list of Faults.
// +k8s:openapi-gen=true
type FaultList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// The Faults.
	Items []Fault `json:"items"`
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

// String lists the fields that are set, as JSON.
func (s FaultSpec) String() string {
	// Only a probability of NaN fails, and no such fault is stored.
	text, _ := json.Marshal(s)
	return string(text)
}
