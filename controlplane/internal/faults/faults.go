// Package faults injects failures into chosen API requests.
package faults

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/minicp-dev/minicp/controlplane/control"
)

// Fault makes the API server fail, delay or drop chosen requests. The first group of fields selects the requests, and an
// empty field matches all. The last groups say what happens to them, and at least one of those fields must be set.
type Fault struct {
	// User is a name such as "admin" or "system:serviceaccount:NAMESPACE:NAME".
	User string `json:"user,omitempty"`
	// Verb is get, list, watch, create, update, patch, delete or deletecollection.
	Verb string `json:"verb,omitempty"`
	// Resource is a plural, with an optional group and subresource: "pods", "deployments/status", "widgets.example.com".
	Resource  string `json:"resource,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`

	// Times ends the fault after it has been injected that many times. Zero means no limit.
	Times int `json:"times,omitempty"`
	// Probability injects it into only that share of the matching requests, chosen by Seed. Zero means all.
	Probability float64 `json:"probability,omitempty"`
	Seed        uint64  `json:"seed,omitempty"`

	// Status responds with that HTTP status, such as 409, 429 or 500, without executing the request.
	Status int `json:"status,omitempty"`
	// Latency delays the request by that much wall time.
	Latency time.Duration `json:"latency,omitempty"`
	// LoseReply executes the request, and then aborts the response.
	LoseReply bool `json:"loseReply,omitempty"`

	// These apply to watches, both open and future ones. WatchDelay delays their events. CloseWatch ends a watch as a
	// timeout does. ExpireWatch ends it with 410 Gone, so that the client has to list again.
	WatchDelay  time.Duration `json:"watchDelay,omitempty"`
	CloseWatch  bool          `json:"closeWatch,omitempty"`
	ExpireWatch bool          `json:"expireWatch,omitempty"`
}

// Request holds the attributes that a fault is matched against.
type Request struct {
	User, Verb                   string
	Resource                     schema.GroupResource
	Subresource, Namespace, Name string
}

func (f Fault) affectsWatches() bool { return f.WatchDelay > 0 || f.CloseWatch || f.ExpireWatch }

func requestOf(who user.Info, info *request.RequestInfo) Request {
	return Request{
		User: who.GetName(), Verb: info.Verb, Resource: schema.GroupResource{Group: info.APIGroup, Resource: info.Resource},
		Subresource: info.Subresource, Namespace: info.Namespace, Name: info.Name,
	}
}

func (f Fault) matches(request Request) bool {
	resource, subresource, _ := strings.Cut(f.Resource, "/")
	// No fault applies to minicp's own group, or it could keep itself from being removed.
	return request.Resource.Group != control.GroupVersion.Group && (f.User == "" || f.User == request.User) && (f.Verb == "" || f.Verb == request.Verb) && (request.Verb == "watch" || !f.affectsWatches()) &&
		(f.Resource == "" || (resource == request.Resource.Resource || resource == request.Resource.String()) && subresource == request.Subresource) &&
		(f.Namespace == "" || f.Namespace == request.Namespace) && (f.Name == "" || f.Name == request.Name)
}
