package bootstrap

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/legacytoken"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// ensureTimeout is how long a start waits for a webhook that blocks a system object.
const ensureTimeout = 2 * time.Second

// Reconciler keeps the system objects. As in Kubernetes, namespaces and the objects about
// the API server are restored whenever they change, and roles and priority classes at a start.
type Reconciler struct {
	*reconcile.Runner[kube.Object]
	env component.Env
	// stages hold the objects in the order in which they can be created.
	stages [][]kube.Object
}

// New returns the reconciler, which is to be run as one of the built-in components.
func New(env component.Env, cluster Cluster) *Reconciler {
	first, server := append(namespaces(), serviceRange(cluster)), append(serverObjects(cluster), legacyTokenTracking(env.Clock.Now()))
	var roles []kube.Object
	if !cluster.NoRoles {
		roles = rbacObjects()
	}
	r := &Reconciler{env: env, stages: [][]kube.Object{first, slices.Concat(roles, priorityClasses(), server)}}
	r.Runner = reconcile.NewLiveRunner(env, reconcile.Options{Workers: 2}, r.plan)
	r.RetryWhenAdmissionChanges()
	kept := slices.Concat(first, server)
	core := env.Informers.Core().V1()
	restore[*corev1.Namespace](r, core.Namespaces(), kept)
	restore[*corev1.ConfigMap](r, core.ConfigMaps(), kept)
	restore[*corev1.Service](r, core.Services(), kept)
	restore[*corev1.Endpoints](r, core.Endpoints(), kept)
	restore[*discoveryv1.EndpointSlice](r, env.Informers.Discovery().V1().EndpointSlices(), kept)
	restore[*networkingv1.ServiceCIDR](r, env.Informers.Networking().V1().ServiceCIDRs(), kept)
	return r
}

// restore queues the kept objects of one kind when they change or are deleted. The
// kubernetes Service is also queued when any Service is deleted, as that may free its cluster IP.
func restore[T kube.Pointer](r *Reconciler, source interface {
	Informer() cache.SharedIndexInformer
}, kept []kube.Object) {
	var none T
	for _, want := range kept {
		if _, ofKind := want.(T); !ofKind {
			continue
		}
		_, service := want.(*corev1.Service)
		informer.CacheOf[T](source).OnChange(func(old, current T) {
			if old != none && (kube.KeyOf(old) == kube.KeyOf(want) || service && current == none) {
				r.Add(want)
			}
		})
	}
}

// Ensure makes a first attempt at every object, and returns the failures. Those are
// retried once the reconciler runs, so nothing that a user has stored can stop a start.
func (r *Reconciler) Ensure(ctx context.Context) (failures []error) {
	limited, cancel := context.WithTimeout(ctx, ensureTimeout)
	defer cancel()
	for _, objects := range r.stages {
		errs := make([]error, len(objects))
		var group sync.WaitGroup
		for i, want := range objects {
			group.Go(func() {
				p, err := r.plan(limited, want)
				if errs[i] = err; err == nil {
					errs[i] = reconcile.Execute(limited, r.env, p)
				}
			})
		}
		group.Wait()
		for i, err := range errs {
			if err == nil {
				continue
			}
			r.Add(objects[i])
			if limited.Err() == nil {
				failures = append(failures, fmt.Errorf("could not %s, and will keep trying: %w", reconcile.Create(objects[i]), err))
			}
		}
	}
	return failures
}

func (r *Reconciler) plan(ctx context.Context, want kube.Object) (p reconcile.Plan, _ error) {
	switch stored, err := r.env.API.Get(ctx, want); {
	case apierrors.IsNotFound(err):
		p.Add(reconcile.Create(want))
	case err != nil:
		return p, err
	case stored.GetDeletionTimestamp() == nil && stored.GetAnnotations()[rbacv1.AutoUpdateAnnotationKey] != "false":
		if next := restored(stored, want); !equality.Semantic.DeepEqual(next, stored) {
			p.Add(reconcile.Update(next))
		}
	}
	return p, nil
}

// restored merges want into a copy of stored, and keeps what users have added.
func restored(stored, want kube.Object) kube.Object {
	next := stored.DeepCopyObject().(kube.Object)
	switch next := next.(type) {
	case *corev1.Service:
		next.Spec.Ports = want.(*corev1.Service).Spec.Ports
	case *corev1.Endpoints:
		next.Subsets = want.(*corev1.Endpoints).Subsets
	case *discoveryv1.EndpointSlice:
		next.Ports, next.Endpoints = want.(*discoveryv1.EndpointSlice).Ports, want.(*discoveryv1.EndpointSlice).Endpoints
	case *corev1.ConfigMap:
		if _, tracking := legacytoken.ParseDate(next.Data[legacytoken.SinceKey]); !tracking || next.Name != legacytoken.TrackingConfigMap {
			next.Data = labels.Merge(next.Data, want.(*corev1.ConfigMap).Data)
		}
	case *rbacv1.Role:
		next.Rules = withRules(next.Rules, want.(*rbacv1.Role).Rules)
	case *rbacv1.ClusterRole:
		next.Labels = labels.Merge(next.Labels, want.GetLabels())
		if next.AggregationRule == nil {
			next.AggregationRule, next.Rules = want.(*rbacv1.ClusterRole).AggregationRule, withRules(next.Rules, want.(*rbacv1.ClusterRole).Rules)
		}
	case *rbacv1.RoleBinding:
		next.Subjects = withSubjects(next.Subjects, want.(*rbacv1.RoleBinding).Subjects)
	case *rbacv1.ClusterRoleBinding:
		next.Subjects = withSubjects(next.Subjects, want.(*rbacv1.ClusterRoleBinding).Subjects)
	}
	return next
}

func withRules(have, want []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	if equality.Semantic.DeepEqual(have, want) {
		return have
	}
	_, missing := validation.Covers(have, want)
	return append(have, missing...)
}

func withSubjects(have, want []rbacv1.Subject) []rbacv1.Subject {
	for _, subject := range want {
		if !slices.Contains(have, subject) {
			have = append(have, subject)
		}
	}
	return have
}
