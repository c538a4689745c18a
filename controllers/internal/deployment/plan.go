package deployment

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controllers/internal/controllerref"
	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// inputs is everything that a plan reads besides the Deployment.
type inputs struct {
	candidates  []*appsv1.ReplicaSet
	nameTaken   func(name string) bool
	hasLivePods func(*appsv1.ReplicaSet) bool
	// manualStatus is set if the ReplicaSet controller is off, so the plan must not wait for a ReplicaSet's
	// observedGeneration.
	manualStatus bool
}

// rollout is a Deployment with its ReplicaSets.
type rollout struct {
	*appsv1.Deployment
	now          time.Time
	manualStatus bool
	// all and old are sorted oldest first. current is the ReplicaSet with the Deployment's template, or nil.
	all, old []*appsv1.ReplicaSet
	current  *appsv1.ReplicaSet

	replicas, maxSurge, maxUnavailable int32
}

// sizes holds the replicas that a plan wants for some of the sets.
type sizes map[*appsv1.ReplicaSet]int32

func size(rs *appsv1.ReplicaSet) int32 { return *rs.Spec.Replicas }

func newRollout(now time.Time, d *appsv1.Deployment, sets []*appsv1.ReplicaSet) *rollout {
	slices.SortFunc(sets, func(a, b *appsv1.ReplicaSet) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(revisionOf(a), revisionOf(b)), cmp.Compare(a.Name, b.Name))
	})
	r := &rollout{Deployment: d, now: now, all: sets, replicas: *d.Spec.Replicas}
	for _, rs := range sets {
		if r.current == nil && sameTemplate(rs.Spec.Template, d.Spec.Template) {
			r.current = rs
		} else {
			r.old = append(r.old, rs)
		}
	}
	if limits := d.Spec.Strategy.RollingUpdate; limits != nil && r.rolling() {
		r.maxSurge = min(workload.ScaledValue(limits.MaxSurge, r.replicas, true), math.MaxInt32-r.replicas)
		r.maxUnavailable = workload.ScaledValue(limits.MaxUnavailable, r.replicas, false)
		if r.maxSurge == 0 {
			r.maxUnavailable = max(r.maxUnavailable, 1)
		}
		r.maxUnavailable = min(r.maxUnavailable, r.replicas)
	}
	return r
}

func (r *rollout) rolling() bool {
	return r.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType
}

func plan(now time.Time, d *appsv1.Deployment, in inputs) (p reconcile.Plan) {
	sets, claims := controllerref.Claim(d, kind, controllerref.Matching[*appsv1.ReplicaSet](kube.Selector(d.Spec.Selector)), in.candidates)
	if len(claims) > 0 {
		p.Add(claims...)
		return p
	}
	r := newRollout(now, d, sets)
	r.manualStatus = in.manualStatus
	if d.DeletionTimestamp != nil {
		r.syncStatus(&p, false)
		return p
	}

	var want sizes
	switch {
	case d.Spec.Paused || r.wasScaled():
		want = r.scale()
	case r.current == nil && r.rolling():
		return r.create(r.maxCurrentSize(0), in.nameTaken)
	case r.rolling():
		want = r.roll()
	case !r.oldSetsObserved() || slices.ContainsFunc(r.old, func(rs *appsv1.ReplicaSet) bool { return size(rs) > 0 || in.hasLivePods(rs) }):
		want = r.emptyOldSets()
	case r.current == nil:
		return r.create(r.replicas, in.nameTaken)
	default:
		want = sizes{r.current: r.replicas}
	}
	for _, rs := range r.all {
		p.Add(r.update(rs, want)...)
	}
	if !p.HasWrites() && (d.Spec.Paused || r.complete(r.count())) {
		p.Add(r.trimHistory()...)
	}
	r.syncStatus(&p, false)
	return p
}

func (r *rollout) create(replicas int32, nameTaken func(string) bool) (p reconcile.Plan) {
	rs := r.newSet(replicas)
	if nameTaken(rs.Name) {
		next := *r.Deployment
		next.Status.CollisionCount = new(ptr.Deref(r.Status.CollisionCount, 0) + 1)
		p.Add(reconcile.UpdateStatus(&next))
		return p
	}
	failure := func(err error) string { return fmt.Sprintf("Failed to create new replica set %q: %v", rs.Name, err) }
	p.Add(reconcile.Create(rs).WithEvent(func(_ kube.Object, err error) (none recorder.Event) {
		switch {
		case err == nil && replicas > 0:
			return r.scaled(rs.Name, 0, replicas)
		case err == nil || kube.IsStale(err) || workload.IsNamespaceTerminating(err):
			return none
		}
		return recorder.Warning(r.Deployment, reasonCreateError, "%s", failure(err))
	}))
	p.OnFailure = func(err error) (p reconcile.Plan) {
		if !kube.IsStale(err) && !workload.IsNamespaceTerminating(err) && r.hasDeadline() {
			next := r.DeepCopy()
			r.setCondition(&next.Status, appsv1.DeploymentProgressing, corev1.ConditionFalse, reasonCreateError, failure(err))
			if !equality.Semantic.DeepEqual(next.Status, r.Status) {
				p.Add(reconcile.UpdateStatus(next))
			}
		}
		return p
	}
	r.current, r.all = rs, append(r.all, rs)
	r.syncStatus(&p, true)
	return p
}

// update resizes rs if want says so, and syncs the current ReplicaSet's annotations and minReadySeconds with the
// Deployment.
func (r *rollout) update(rs *appsv1.ReplicaSet, want sizes) []reconcile.Write {
	next := *rs
	to, resized := want[rs]
	if rs == r.current {
		next.Annotations = r.annotationsOfCurrent(rs.Annotations)
		next.Spec.MinReadySeconds = r.Spec.MinReadySeconds
	}
	if resized {
		next.Spec.Replicas = &to
		next.Annotations = r.withScaleAnnotations(next.Annotations)
	}
	if size(&next) == size(rs) && next.Spec.MinReadySeconds == rs.Spec.MinReadySeconds && maps.Equal(next.Annotations, rs.Annotations) {
		return nil
	}
	return []reconcile.Write{reconcile.Update(&next).WithEvent(func(_ kube.Object, err error) (none recorder.Event) {
		if err != nil || size(&next) == size(rs) {
			return none
		}
		return r.scaled(rs.Name, size(rs), to)
	})}
}

func (r *rollout) scaled(name string, from, to int32) recorder.Event {
	direction := "up"
	if to < from {
		direction = "down"
	}
	return recorder.Normal(r.Deployment, "ScalingReplicaSet", "Scaled %s replica set %s from %d to %d", direction, name, from, to)
}
