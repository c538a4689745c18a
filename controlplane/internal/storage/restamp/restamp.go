// Package restamp puts the cluster's time on creations and deletions, which the registry stamps
// with wall time. It works at the storage layer, the one place that custom resources pass too.
package restamp

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// Creation sets a new object's creationTimestamp.
func Creation(clock *clock.Clock, obj runtime.Object) {
	if meta, ok := obj.(metav1.Object); ok && !clock.IsWallTime() {
		meta.SetCreationTimestamp(metav1.NewTime(clock.Now()))
	}
}

// Update wraps an update that may create its object, or start or shorten its deletion.
func Update(clock *clock.Clock, update storage.UpdateFunc) storage.UpdateFunc {
	if clock.IsWallTime() {
		return update
	}
	return func(existing runtime.Object, response storage.ResponseMeta) (runtime.Object, *uint64, error) {
		// Read first: a deletion changes the existing object in place.
		old := existing.(metav1.Object)
		deadline, grace := old.GetDeletionTimestamp().DeepCopy(), gracePeriod(old)
		obj, ttl, err := update(existing, response)
		if err != nil {
			return nil, nil, err
		}
		meta, now := obj.(metav1.Object), clock.Now()
		switch {
		case response.ResourceVersion == 0:
			Creation(clock, obj)
		case meta.GetDeletionTimestamp().Equal(deadline):
		case deadline == nil:
			meta.SetDeletionTimestamp(new(metav1.NewTime(now.Add(gracePeriod(meta)))))
		case deadline.Time.Before(now):
			meta.SetDeletionTimestamp(deadline)
		default:
			shortened := deadline.Add(gracePeriod(meta) - grace)
			if shortened.Before(now) {
				shortened = now
			}
			meta.SetDeletionTimestamp(new(metav1.NewTime(shortened)))
		}
		return obj, ttl, nil
	}
}

func gracePeriod(obj metav1.Object) time.Duration {
	return saturate.Seconds(ptr.Deref(obj.GetDeletionGracePeriodSeconds(), 0))
}
