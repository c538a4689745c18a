package reconcile

import (
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
)

// For queues each object of c when it changes.
func For[T kube.Pointer](r *Runner[kube.Key], c informer.Cache[T]) {
	c.OnChange(func(old, current T) { r.Add(kube.KeyOf(informer.Latest(old, current))) })
}

// Watches maps the old and the new version of each changed object of c to keys, and queues them.
func Watches[K comparable, T kube.Pointer](r *Runner[K], c informer.Cache[T], keys func(T) []K) {
	var none T
	c.OnChange(func(old, current T) {
		for _, obj := range [...]T{old, current} {
			if obj != none {
				for _, key := range keys(obj) {
					r.Add(key)
				}
			}
		}
	})
}

// Owns queues the controller of each object of c that changes, if it is of the given kind.
func Owns[T kube.Pointer](r *Runner[kube.Key], c informer.Cache[T], kind schema.GroupVersionKind) {
	var none T
	c.OnChange(func(old, current T) {
		for _, obj := range [...]T{old, current} {
			if obj == none {
				continue
			}
			if ref := metav1.GetControllerOfNoCopy(obj); ref != nil && ref.Kind == kind.Kind {
				r.Add(kube.Key{Namespace: obj.GetNamespace(), Name: ref.Name})
			}
		}
	})
}

// Adopts queues the owners whose selector matches an object of c that has no controller.
func Adopts[O, T kube.Pointer](r *Runner[kube.Key], c informer.Cache[T], owners informer.Cache[O], selector func(O) labels.Selector) {
	OnOrphan(c, owners, selector, func(owner kube.Key, _ T) { r.Add(owner) })
}

// OnOrphan calls handle for each owner whose selector matches an object of c that has no controller, whenever that
// object is added or changes.
func OnOrphan[O, T kube.Pointer](c informer.Cache[T], owners informer.Cache[O], selector func(O) labels.Selector, handle func(owner kube.Key, orphan T)) {
	var (
		noOwner   O
		none      T
		mu        sync.Mutex
		selectors informer.SelectorIndex
	)
	owners.OnChange(func(old, current O) {
		mu.Lock()
		defer mu.Unlock()
		if current == noOwner {
			selectors.Delete(kube.KeyOf(old))
		} else if old == noOwner || old.GetGeneration() != current.GetGeneration() {
			selectors.Set(kube.KeyOf(current), selector(current))
		}
	})
	c.OnChange(func(_, current T) {
		if current == none || metav1.GetControllerOfNoCopy(current) != nil {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		for owner := range selectors.Matching(current) {
			handle(owner, current)
		}
	})
}

// RetryWhenAdmissionChanges retries all failing keys at once when an object that affects admission changes. So raising
// a quota, or creating a missing service account, takes effect without waiting for the backoff.
func (r *Runner[K]) RetryWhenAdmissionChanges() {
	if limit := r.env.PodLimit; limit != nil {
		limit.OnDeletion(r.queue.addFailing)
	}
	core, hooks := r.env.Informers.Core().V1(), r.env.Informers.Admissionregistration().V1()
	retry := cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { r.queue.addFailing() },
		UpdateFunc: func(any, any) { r.queue.addFailing() },
		DeleteFunc: func(any) { r.queue.addFailing() },
	}
	for _, source := range []interface {
		Informer() cache.SharedIndexInformer
	}{
		core.Namespaces(), core.ServiceAccounts(), core.ResourceQuotas(), core.LimitRanges(),
		r.env.Informers.Scheduling().V1().PriorityClasses(), r.env.Informers.Node().V1().RuntimeClasses(),
		hooks.MutatingWebhookConfigurations(), hooks.ValidatingWebhookConfigurations(),
		hooks.ValidatingAdmissionPolicies(), hooks.ValidatingAdmissionPolicyBindings(),
	} {
		_, err := source.Informer().AddEventHandler(retry)
		utilruntime.Must(err)
	}
}
