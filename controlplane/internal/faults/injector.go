package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/minicp-dev/minicp/controlplane/control"
)

// Injection is an active fault.
type Injection struct {
	// Meta is that of the fault as an API object.
	Meta metav1.ObjectMeta

	fault    control.FaultSpec
	injector *Injector

	mu     sync.Mutex
	random *rand.Rand
	fired  int
}

// Fault returns what is injected.
func (i *Injection) Fault() control.FaultSpec { return i.fault }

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

// tryFire reports whether the fault applies to this request, given its Times and Probability, and counts the request if
// so.
func (i *Injection) tryFire(request Request) bool {
	if !matches(i.fault, request) {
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
	added      atomic.Int64

	mu      sync.Mutex
	watches []*openWatch
}

// All returns the active faults, oldest first. Do not change the result.
func (in *Injector) All() []*Injection {
	if all := in.injections.Load(); all != nil {
		return *all
	}
	return nil
}

func (in *Injector) change(edit func([]*Injection) []*Injection) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.injections.Store(new(edit(slices.Clone(in.All()))))
}

// Add activates a fault. A watch fault also applies to watches that are already open.
func (in *Injector) Add(fault control.FaultSpec) *Injection {
	return in.AddNamed(metav1.ObjectMeta{Name: fmt.Sprintf("fault-%d", in.added.Add(1))}, fault)
}

// AddNamed is Add for a fault that was created through the API.
func (in *Injector) AddNamed(meta metav1.ObjectMeta, fault control.FaultSpec) *Injection {
	injection := &Injection{Meta: meta, fault: fault, injector: in, random: rand.New(rand.NewPCG(fault.Seed, 0))}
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
	return slices.ContainsFunc(in.All(), func(i *Injection) bool {
		return matches(i.fault, requestOf(who, info)) && (i.fault.Times == 0 || i.Fired() < i.fault.Times)
	})
}
