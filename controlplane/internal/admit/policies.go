package admit

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/admissionregistration"
	"k8s.io/client-go/informers/internalinterfaces"
	"k8s.io/client-go/tools/cache"
)

// schemaPatience is how long a new mutating plugin may take to fetch the OpenAPI index.
const schemaPatience = 2 * time.Second

// policies runs a policy plugin of k8s.io/apiserver. That notices changes only once
// a second, so a new one is built for the first request after each change.
type policies struct {
	cluster   Cluster
	construct func() (admission.Interface, error)
	bound     func() bool
	changes   atomic.Int64

	mu      sync.Mutex
	current step
	builtAt int64
	since   time.Time
	stop    context.CancelFunc
}

func newPolicies(c Cluster, definitions, bindings cache.SharedIndexInformer, construct func() (admission.Interface, error)) (*policies, error) {
	p := &policies{cluster: c, construct: construct}
	changed := cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { p.changes.Add(1) },
		DeleteFunc: func(any) { p.changes.Add(1) },
	}
	// A CRD may be a policy's parameter or its target, and is of use once its status says so.
	crdChanged := changed
	crdChanged.UpdateFunc = func(any, any) { p.changes.Add(1) }
	changed.UpdateFunc = func(old, current any) {
		if old.(metav1.Object).GetGeneration() != current.(metav1.Object).GetGeneration() {
			p.changes.Add(1)
		}
	}
	for informer, handler := range map[cache.SharedIndexInformer]cache.ResourceEventHandler{definitions: changed, bindings: changed, c.CRDs: crdChanged} {
		if _, err := informer.AddEventHandler(handler); err != nil {
			return nil, err
		}
	}
	var err error
	p.bound, err = counted(bindings)
	return p, err
}

func (p *policies) run(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	if resource := a.GetResource(); !p.bound() || resource.Group == admissionv1.GroupName && strings.Contains(resource.Resource, "admissionpolic") {
		return nil
	}
	current, since, err := p.plugin()
	if err != nil {
		return err
	}
	for {
		// No event says when the mutating plugin has its schemas. Until then it changes nothing.
		err := current(ctx, a, o)
		if !apierrors.IsServiceUnavailable(err) || time.Since(since) > schemaPatience {
			return err
		}
		select {
		case <-time.After(time.Millisecond):
		case <-ctx.Done():
			return err
		}
	}
}

func (p *policies) plugin() (step, time.Time, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	changes := p.changes.Load()
	if p.current != nil && p.builtAt == changes {
		return p.current, p.since, nil
	}
	library, err := p.construct()
	if err != nil {
		return nil, p.since, err
	}
	cluster, compiled := p.cluster, make(chan struct{})
	var stop context.CancelFunc
	cluster.Context, stop = context.WithCancel(p.cluster.Context)
	cluster.Informers = policyInformers{cluster.Informers, p.cluster.Context, sync.OnceFunc(func() { close(compiled) })}
	built, err := cluster.adopt(library)
	if err == nil {
		select {
		case <-compiled:
		case <-cluster.Context.Done():
			err = cluster.Context.Err()
		}
	}
	if err != nil {
		stop()
		return nil, p.since, err
	}
	if p.stop != nil {
		p.stop()
	}
	p.current, p.builtAt, p.since, p.stop = built.only(), changes, time.Now(), stop
	return p.current, p.since, nil
}

// policyInformers tells when a plugin has compiled its policies: it adds its first handler just then.
type policyInformers struct {
	informers.SharedInformerFactory
	cluster  context.Context
	compiled func()
}

// Start keeps shared informers running after the policy that first needed them has gone.
func (f policyInformers) Start(<-chan struct{}) { f.SharedInformerFactory.Start(f.cluster.Done()) }

func (f policyInformers) Admissionregistration() admissionregistration.Interface {
	return admissionregistration.New(f, metav1.NamespaceAll, nil)
}

func (f policyInformers) InformerFor(obj runtime.Object, construct internalinterfaces.NewInformerFunc) cache.SharedIndexInformer {
	return policyInformer{f.SharedInformerFactory.InformerFor(obj, construct), f.compiled}
}

type policyInformer struct {
	cache.SharedIndexInformer
	compiled func()
}

func (i policyInformer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	defer i.compiled()
	return i.SharedIndexInformer.AddEventHandler(handler)
}

func mutatingPolicies(c Cluster) (plugin, error) {
	v1 := c.Informers.Admissionregistration().V1()
	p, err := newPolicies(c, v1.MutatingAdmissionPolicies().Informer(), v1.MutatingAdmissionPolicyBindings().Informer(),
		func() (admission.Interface, error) { return mutating.NewPlugin(nil) })
	if err != nil {
		return plugin{}, err
	}
	return plugin{mutate: p.run}, nil
}

func validatingPolicies(c Cluster) (plugin, error) {
	v1 := c.Informers.Admissionregistration().V1()
	p, err := newPolicies(c, v1.ValidatingAdmissionPolicies().Informer(), v1.ValidatingAdmissionPolicyBindings().Informer(),
		func() (admission.Interface, error) { return validating.NewPlugin(nil) })
	if err != nil {
		return plugin{}, err
	}
	return plugin{validate: p.run, validatesStatus: p.bound}, nil
}
