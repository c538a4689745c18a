// Package faults injects failures into chosen API requests.
package faults

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/minicp-dev/minicp/controlplane/control"
)

// Request holds the attributes that a fault is matched against.
type Request struct {
	User, Verb                   string
	Resource                     schema.GroupResource
	Subresource, Namespace, Name string
}

func affectsWatches(f control.FaultSpec) bool {
	return f.WatchDelay > 0 || f.CloseWatch || f.ExpireWatch
}

func requestOf(who user.Info, info *request.RequestInfo) Request {
	return Request{
		User: who.GetName(), Verb: info.Verb, Resource: schema.GroupResource{Group: info.APIGroup, Resource: info.Resource},
		Subresource: info.Subresource, Namespace: info.Namespace, Name: info.Name,
	}
}

func matches(f control.FaultSpec, request Request) bool {
	resource, subresource, _ := strings.Cut(f.Resource, "/")
	// No fault applies to minicp's own group, or it could keep itself from being removed.
	return request.Resource.Group != control.GroupVersion.Group && (f.User == "" || f.User == request.User) && (f.Verb == "" || f.Verb == request.Verb) && (request.Verb == "watch" || !affectsWatches(f)) &&
		(f.Resource == "" || (resource == request.Resource.Resource || resource == request.Resource.String()) && subresource == request.Subresource) &&
		(f.Namespace == "" || f.Namespace == request.Namespace) && (f.Name == "" || f.Name == request.Name)
}
