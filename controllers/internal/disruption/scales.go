package disruption

import (
	"context"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// scales reads the size of any workload from the catalog.
type scales struct {
	catalog kube.Catalog
	client  dynamic.Interface
	custom  sync.Map // a custom resource's UID to its customScale

	mu sync.Mutex
	// readers holds the budgets that have read each workload since it last changed.
	readers map[types.UID]sets.Set[kube.Key]
}

type customScale struct {
	generation, replicas int64
	scalable             bool
}

// invalidate forgets a workload's scale, and returns the budgets that depend on it.
func (s *scales) invalidate(workload types.UID) sets.Set[kube.Key] {
	s.custom.Delete(workload)
	s.mu.Lock()
	defer s.mu.Unlock()
	budgets := s.readers[workload]
	delete(s.readers, workload)
	return budgets
}

// get returns the workload that ref names, or nil, and records that a budget depends on it. The lock spans both, so
// that no change can slip in between.
func (s *scales) get(budget kube.Key, resource kube.Resource, namespace string, ref metav1.OwnerReference) kube.Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	obj, found := s.catalog.Get(resource.GroupResource(), namespace, ref.Name)
	if !found || obj.GetUID() != ref.UID {
		return nil
	}
	if s.readers[ref.UID] == nil {
		s.readers[ref.UID] = sets.New[kube.Key]()
	}
	s.readers[ref.UID].Insert(budget)
	return obj
}

// of is the scaleFinder of a budget. If the scale has to be fetched first, it adds that request to reads.
func (s *scales) of(reads *reconcile.Plan, budget kube.Key, namespace string, ref metav1.OwnerReference) (types.UID, int32, bool) {
	resource, known := s.catalog.ResourceFor(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind())
	if !known {
		return "", 0, false
	}
	if !resource.Namespaced {
		namespace = ""
	}
	switch obj := s.get(budget, resource, namespace, ref).(type) {
	case *appsv1.ReplicaSet:
		if owner := metav1.GetControllerOfNoCopy(obj); owner != nil && owner.Kind == "Deployment" {
			return s.of(reads, budget, namespace, *owner)
		}
		return ref.UID, *obj.Spec.Replicas, true
	case *appsv1.Deployment:
		return ref.UID, *obj.Spec.Replicas, true
	case *appsv1.StatefulSet:
		return ref.UID, *obj.Spec.Replicas, true
	case *corev1.ReplicationController:
		return ref.UID, *obj.Spec.Replicas, true
	case *metav1.PartialObjectMetadata:
		stored, _ := s.custom.Load(ref.UID)
		if read, ok := stored.(customScale); ok && read.generation == obj.Generation {
			if !read.scalable {
				// Do not cache this result, because the CRD may gain a scale subresource.
				s.custom.Delete(ref.UID)
			}
			return ref.UID, saturate.Int32(read.replicas), read.scalable
		}
		reads.Add(s.read(resource, obj))
	}
	return "", 0, false
}

// read fetches a custom resource's scale, which its cached metadata does not show.
func (s *scales) read(resource kube.Resource, obj kube.Object) reconcile.Write {
	return reconcile.Do("read-scale", obj, func(ctx context.Context) error {
		read := customScale{generation: obj.GetGeneration()}
		scale, err := s.client.Resource(resource.GroupVersionResource).Namespace(obj.GetNamespace()).Get(ctx, obj.GetName(), metav1.GetOptions{}, "scale")
		if err == nil {
			read.scalable = true
			read.replicas, _, err = unstructured.NestedInt64(scale.Object, "spec", "replicas")
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		s.custom.Store(obj.GetUID(), read)
		return nil
	})
}
