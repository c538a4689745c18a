package admit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/resourcequota"
	quotaconfig "k8s.io/apiserver/pkg/admission/plugin/resourcequota/apis/resourcequota"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/apiserver/pkg/quota/v1/generic"

	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/quotausage"
)

const quotaWorkers = 5

var claims = corev1.Resource("persistentvolumeclaims")

func resourceQuota(c Cluster) plugin {
	quotas := informer.CacheOf[*corev1.ResourceQuota](c.Informers.Core().V1().ResourceQuotas())
	cluster := quotausage.In(c.Informers)
	build := sync.OnceValues(func() (plugin, error) {
		library, err := resourcequota.NewResourceQuota(&quotaconfig.Configuration{}, quotaWorkers)
		if err != nil {
			return plugin{}, err
		}
		var evaluators []quota.Evaluator
		for _, name := range []string{"pods", "services", claims.Resource, "configmaps", "secrets", "replicationcontrollers", "resourcequotas"} {
			evaluators = append(evaluators, evaluator{generic.NewObjectCountEvaluator(corev1.Resource(name), nil, ""), cluster, c.Now})
		}
		evaluators = append(evaluators, evaluator{generic.NewObjectCountEvaluator(quotausage.DeviceClaims(), nil, ""), cluster, c.Now})
		uncounted := sets.New(virtualResources()...).Insert(corev1.Resource("bindings"), corev1.Resource("events"),
			schema.GroupResource{Group: "events.k8s.io", Resource: "events"})
		ignored := map[schema.GroupResource]struct{}{}
		for resource := range uncounted {
			ignored[resource] = struct{}{}
		}
		library.SetDrainedNotification(c.Context.Done())
		library.SetQuotaConfiguration(generic.NewConfiguration(evaluators, ignored))
		return c.initialize(library)
	})
	return plugin{validate: func(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
		// Skip the library if there is no quota: it would serialize the namespace's writes anyway.
		if len(quotas.InNamespace(a.GetNamespace())) == 0 {
			return nil
		}
		p, err := build()
		if err != nil {
			return err
		}
		return p.validate(ctx, a, o)
	}}
}

// evaluator computes usage in the same way as the quota controller.
type evaluator struct {
	quota.Evaluator // handles object counts
	cluster         quotausage.Cluster
	now             func() time.Time
}

func (e evaluator) Handles(a admission.Attributes) bool {
	switch a.GetObject().(type) {
	case *corev1.Pod:
		if a.GetOperation() == admission.Update && a.GetSubresource() == "" {
			// A deadline moves a pod to another scope.
			old, _ := a.GetOldObject().(*corev1.Pod)
			return old != nil && (old.Spec.ActiveDeadlineSeconds == nil) != (a.GetObject().(*corev1.Pod).Spec.ActiveDeadlineSeconds == nil)
		}
		return a.GetSubresource() == "" || a.GetSubresource() == "resize"
	case *corev1.Service, *corev1.PersistentVolumeClaim:
		return a.GetSubresource() == ""
	}
	return e.Evaluator.Handles(a)
}

func (e evaluator) Usage(obj runtime.Object) (corev1.ResourceList, error) {
	return e.cluster.Of(e.now(), e.GroupResource(), obj), nil
}

func (e evaluator) MatchingResources(names []corev1.ResourceName) []corev1.ResourceName {
	return slices.DeleteFunc(slices.Clone(names), func(name corev1.ResourceName) bool {
		return !quotausage.Counts(e.GroupResource(), name)
	})
}

func (e evaluator) Matches(q *corev1.ResourceQuota, obj runtime.Object) (bool, error) {
	return len(e.MatchingResources(quota.ResourceNames(q.Status.Hard))) > 0 && quotausage.InScope(q, obj), nil
}

func (e evaluator) Constraints(required []corev1.ResourceName, obj runtime.Object) error {
	pod, ok := obj.(*corev1.Pod)
	if !ok {
		return nil
	}
	var demands []string
	missing := quotausage.Unspecified(pod, required)
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		demands = append(demands, fmt.Sprintf("%s for: %s", name, strings.Join(slices.Sorted(slices.Values(missing[name])), ",")))
	}
	if len(demands) > 0 {
		return fmt.Errorf("must specify %s", strings.Join(demands, "; "))
	}
	return nil
}
