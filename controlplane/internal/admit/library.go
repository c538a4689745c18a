package admit

import (
	"context"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	"k8s.io/apiserver/pkg/admission/plugin/namespace/lifecycle"
	webhookinitializer "k8s.io/apiserver/pkg/admission/plugin/webhook/initializer"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/validating"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/tools/cache"
)

// virtualResources lists the virtual resources, such as TokenReview, which policies may not intercept.
func virtualResources() (resources []schema.GroupResource) {
	for _, name := range []string{"selfsubjectreviews", "tokenreviews"} {
		resources = append(resources, schema.GroupResource{Group: "authentication.k8s.io", Resource: name})
	}
	for _, name := range []string{"localsubjectaccessreviews", "selfsubjectaccessreviews", "selfsubjectrulesreviews", "subjectaccessreviews"} {
		resources = append(resources, schema.GroupResource{Group: "authorization.k8s.io", Resource: name})
	}
	return resources
}

// initialize injects the dependencies of a plugin from k8s.io/apiserver. It runs until the cluster stops.
func (c Cluster) initialize(library admission.Interface) (p plugin, err error) {
	initializer.New(c.Client, c.Dynamic, c.Informers, c.Authorizer, feature.DefaultFeatureGate, c.Version, c.Context.Done(), c.Mapper).Initialize(library)
	webhookinitializer.NewPluginInitializer(c.Routes.WrapClients, c.Routes).Initialize(library)
	if wants, ok := library.(initializer.WantsExcludedAdmissionResources); ok {
		wants.SetExcludedAdmissionResources(virtualResources())
	}
	handled := func(do admitFunc) admitFunc {
		return func(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
			if !library.Handles(a.GetOperation()) {
				return nil
			}
			return do(ctx, a, o)
		}
	}
	if mutator, ok := library.(admission.MutationInterface); ok {
		p.mutate = handled(mutator.Admit)
	}
	if validator, ok := library.(admission.ValidationInterface); ok {
		p.validate = handled(validator.Validate)
	}
	return p, admission.ValidateInitialization(library)
}

func namespaceLifecycle(c Cluster) (plugin, error) {
	library, err := lifecycle.NewLifecycle(sets.New(metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic))
	if err != nil {
		return plugin{}, err
	}
	p, err := c.initialize(library)
	// The informers are always synced, and the readiness check would allocate a timer for each request.
	library.SetReadyFunc(nil)
	return p, err
}

// nonEmpty returns a cheap test of whether an informer holds any object.
func nonEmpty(informer cache.SharedIndexInformer) (func() bool, error) {
	var count atomic.Int64
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { count.Add(1) },
		DeleteFunc: func(any) { count.Add(-1) },
	})
	return func() bool { return count.Load() > 0 }, err
}

// webhooks builds a webhook plugin only once a configuration exists: its CEL
// environment takes longer to set up than the rest of a cluster takes to start.
func webhooks[P admission.Interface](c Cluster, configurations cache.SharedIndexInformer, construct func() (P, error)) (run admitFunc, needed func() bool, err error) {
	build := sync.OnceValues(func() (plugin, error) {
		library, err := construct()
		if err != nil {
			return plugin{}, err
		}
		return c.initialize(library)
	})
	needed, err = nonEmpty(configurations)
	return func(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
		if !needed() {
			return nil
		}
		p, err := build()
		if err != nil {
			return err
		}
		if c.Routes.Lenient() {
			a = warnOfSimulatedWebhooks{a, ctx}
		}
		return p.onlyPhase()(ctx, a, o)
	}, needed, err
}

// onlyPhase returns the one phase of a plugin that either mutates or validates.
func (p plugin) onlyPhase() admitFunc {
	if p.mutate != nil {
		return p.mutate
	}
	return p.validate
}

func mutatingWebhooks(c Cluster) (p plugin, err error) {
	p.mutate, _, err = webhooks(c, c.Informers.Admissionregistration().V1().MutatingWebhookConfigurations().Informer(),
		func() (*mutating.Plugin, error) { return mutating.NewMutatingWebhook(nil) })
	return p, err
}

func validatingWebhooks(c Cluster) (p plugin, err error) {
	p.validate, p.validatesStatus, err = webhooks(c, c.Informers.Admissionregistration().V1().ValidatingWebhookConfigurations().Informer(),
		func() (*validating.Plugin, error) { return validating.NewValidatingAdmissionWebhook(nil) })
	return p, err
}
