// Package faults injects failures into chosen API requests.
package faults

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// WatchEnd is a way in which a watch is broken off.
type WatchEnd string

// The ways.
const (
	Close  WatchEnd = "close"
	Expire WatchEnd = "expire"
)

// Fault picks requests, and says what becomes of them. An empty selector matches all.
type Fault struct {
	User, Verb, Resource, Namespace, Name string
	Times                                 int
	Probability                           float64
	Seed                                  uint64

	Status     int
	Latency    time.Duration
	LoseReply  bool
	WatchDelay time.Duration
	WatchEnd   WatchEnd
}

// Request holds the attributes that a fault is matched against.
type Request struct {
	User, Verb                   string
	Resource                     schema.GroupResource
	Subresource, Namespace, Name string
}

// Injection is an active fault.
type Injection struct {
	fault    Fault
	injector *Injector

	mu     sync.Mutex
	random *rand.Rand
	fired  int
}

// Fired returns the number of requests that the fault has been injected into.
func (i *Injection) Fired() int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.fired
}

// Remove deactivates the fault.
func (i *Injection) Remove() {
	i.injector.change(func(all []*Injection) []*Injection {
		return slices.DeleteFunc(all, func(other *Injection) bool { return other == i })
	})
}

func (r Fault) affectsWatches() bool { return r.WatchDelay > 0 || r.WatchEnd != "" }

func requestOf(who user.Info, info *request.RequestInfo) Request {
	return Request{
		User: who.GetName(), Verb: info.Verb, Resource: schema.GroupResource{Group: info.APIGroup, Resource: info.Resource},
		Subresource: info.Subresource, Namespace: info.Namespace, Name: info.Name,
	}
}

func (r Fault) matches(request Request) bool {
	resource, subresource, _ := strings.Cut(r.Resource, "/")
	return (r.User == "" || r.User == request.User) && (r.Verb == "" || r.Verb == request.Verb) && (request.Verb == "watch" || !r.affectsWatches()) &&
		(r.Resource == "" || (resource == request.Resource.Resource || resource == request.Resource.String()) && subresource == request.Subresource) &&
		(r.Namespace == "" || r.Namespace == request.Namespace) && (r.Name == "" || r.Name == request.Name)
}

// tryFire reports whether the fault applies to this request, given its Times and Probability, and counts the request if
// so.
func (i *Injection) tryFire(request Request) bool {
	if !i.fault.matches(request) {
		return false
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.fault.Times > 0 && i.fired >= i.fault.Times || i.fault.Probability > 0 && i.random.Float64() >= i.fault.Probability {
		return false
	}
	i.fired++
	return true
}

// Injector holds a cluster's active faults. The zero value has none.
type Injector struct {
	injections atomic.Pointer[[]*Injection]

	mu      sync.Mutex
	watches []*openWatch
}

func (in *Injector) all() []*Injection {
	if all := in.injections.Load(); all != nil {
		return *all
	}
	return nil
}

func (in *Injector) change(edit func([]*Injection) []*Injection) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.injections.Store(new(edit(slices.Clone(in.all()))))
}

// Add activates a fault. A watch fault also applies to watches that are already open.
func (in *Injector) Add(fault Fault) *Injection {
	injection := &Injection{fault: fault, injector: in, random: rand.New(rand.NewPCG(fault.Seed, 0))}
	in.change(func(all []*Injection) []*Injection {
		for _, w := range in.watches {
			w.injectWatch(injection)
		}
		return append(all, injection)
	})
	return injection
}

// MayMatch reports whether any fault can still apply to the request.
func (in *Injector) MayMatch(who user.Info, info *request.RequestInfo) bool {
	return slices.ContainsFunc(in.all(), func(i *Injection) bool {
		return i.fault.matches(requestOf(who, info)) && (i.fault.Times == 0 || i.Fired() < i.fault.Times)
	})
}
