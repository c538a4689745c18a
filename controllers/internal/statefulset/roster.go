package statefulset

import (
	"slices"
	"time"

	"github.com/google/btree"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/controllers/internal/controllerref"
	"github.com/minicp-dev/minicp/controllers/internal/history"
	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podlimit"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// class is a property of an ordinal. An ordinal may be in several classes.
type class int

const (
	// Ordinals within spec.replicas:
	vacant      class = iota // has no pod, and one can be created
	held                     // has no pod, and createBlocker prevents one
	unavailable              // has a pod that is not available, or is terminating
	finished                 // has a pod that has ended and must be replaced
	outdated                 // has an available pod that a rolling update must replace
	broken                   // has an unready pod that a rolling update must replace

	// Ordinals that a scale-down removes:
	surplus            // has a pod
	surplusUnavailable // has a pod that is not available
	removable          // has a pod that may be deleted now

	// All ordinals:
	ready
	available
	warming  // is ready, and not yet for minReadySeconds
	disputed // has a pod to adopt or release
	flawed   // has a pod whose labels or claims must be updated
	classes
)

// lookup reads the caches by name, in the set's namespace.
type lookup struct {
	pod   func(name string) *corev1.Pod
	claim func(name string) *corev1.PersistentVolumeClaim
}

// ordinalIndex groups a StatefulSet's ordinals by class, in sorted trees. It is valid for one version of the set's spec
// and revisions.
//
// For example, a set of 3 replicas has the pods web-0 (Ready), web-2 (Pending) and web-5 (Ready). Then 0 is ready and
// available, 1 is creatable, 2 is unavailable, and 5 is ready, available, condemned and deletable. Under Parallel, the
// plan creates web-1 and deletes web-5, without looking at the other ordinals.
type roster struct {
	now      time.Time
	set      *appsv1.StatefulSet
	selector labels.Selector
	history  history.History
	lookup   lookup
	podLimit podlimit.Max
	delay    workload.Delay
	// current is the revision that ordinals below the partition stay on.
	current         *appsv1.ControllerRevision
	currentTemplate *corev1.PodTemplateSpec
	// The desired ordinals are [start, end). Those from indexedEnd on are indexed only if they have a pod, so that a
	// huge replica count costs nothing.
	start, partition, unexplored, end int

	pods          map[int]*corev1.Pod
	filed         map[int][]class
	in            [classes]*btree.BTreeG[int]
	byRevision    map[string]tally
	nextAvailable time.Time
}

type tally struct{ pods, staying int32 }

func newRoster(now time.Time, set *appsv1.StatefulSet, h history.History, candidates []*corev1.Pod, lookup lookup) *roster {
	r := &roster{
		selector: kube.Selector(set.Spec.Selector), history: h, lookup: lookup,
		current: h.Latest, currentTemplate: &set.Spec.Template,
		pods: map[int]*corev1.Pod{}, filed: map[int][]class{}, byRevision: map[string]tally{},
	}
	for _, revision := range h.Revisions {
		if revision != h.Latest && revision.Name == set.Status.CurrentRevision {
			if template := history.Template(revision); template != nil {
				r.current, r.currentTemplate = revision, template
			}
		}
	}
	if set.Spec.Ordinals != nil {
		r.start = int(set.Spec.Ordinals.Start)
	}
	r.partition, r.unexplored, r.end = r.start, r.start, r.start+int(*set.Spec.Replicas)
	if limits := set.Spec.UpdateStrategy.RollingUpdate; limits != nil && limits.Partition != nil {
		r.partition += int(*limits.Partition)
	}
	for c := range r.in {
		r.in[c] = btree.NewOrderedG[int](16)
	}
	var ordinals []int
	for _, pod := range candidates {
		if stem, ordinal, ok := splitOrdinal(pod.Name); ok && stem == set.Name {
			ordinals = append(ordinals, ordinal)
		}
	}
	r.refresh(now, set, ordinals)
	return r
}

// validFor reports whether the index can be reused for this version of its set.
func (r *roster) suits(set *appsv1.StatefulSet) bool {
	return set.UID == r.set.UID && set.Generation == r.set.Generation && set.DeletionTimestamp.Equal(r.set.DeletionTimestamp) &&
		(set.Status.CurrentRevision == r.current.Name || set.Status.CurrentRevision == r.set.Status.CurrentRevision)
}

// refresh reclassifies the changed ordinals, and those whose minReadySeconds has passed.
func (r *roster) refresh(now time.Time, set *appsv1.StatefulSet, changed []int) {
	r.now, r.set = now, set
	if !r.nextAvailable.IsZero() && !now.Before(r.nextAvailable) {
		r.nextAvailable = time.Time{}
		changed = append(changed, r.lowest(warming, r.count(warming))...)
	}
	slices.Sort(changed)
	for _, ordinal := range slices.Compact(changed) {
		r.file(ordinal)
	}
	for r.unexplored < r.end && r.count(vacant) < workload.Burst {
		r.unexplored++
		if r.pods[r.unexplored-1] == nil {
			r.file(r.unexplored - 1)
		}
	}
}

func (r *roster) file(ordinal int) {
	for _, c := range r.filed[ordinal] {
		r.in[c].Delete(ordinal)
	}
	if old := r.pods[ordinal]; old != nil {
		r.countPod(old, -1)
	}
	delete(r.filed, ordinal)
	delete(r.pods, ordinal)

	pod, in := r.classify(ordinal)
	if pod != nil {
		r.pods[ordinal] = pod
		r.countPod(pod, 1)
	}
	if len(in) > 0 {
		r.filed[ordinal] = in
	}
	for _, c := range in {
		r.in[c].ReplaceOrInsert(ordinal)
	}
	if slices.Contains(in, warming) {
		if at := podstate.AvailableAt(pod, r.set.Spec.MinReadySeconds); r.nextAvailable.IsZero() || at.Before(r.nextAvailable) {
			r.nextAvailable = at
		}
	}
}

// classify returns the ordinal's pod, if it has one of its own, and its classes.
func (r *roster) classify(ordinal int) (_ *corev1.Pod, in []class) {
	add := func(c class, holds bool) {
		if holds {
			in = append(in, c)
		}
	}
	pod, claims := r.claimPod(ordinal)
	add(disputed, len(claims) > 0)
	if pod == nil {
		if r.wanted(ordinal) && ordinal < r.unexplored {
			free := r.obstacle(ordinal) == ""
			add(vacant, free)
			add(held, !free)
		}
		return nil, in
	}

	staying := pod.DeletionTimestamp == nil
	isReady := pod.Status.Phase == corev1.PodRunning && podstate.Ready(pod)
	isAvailable := isReady && podstate.Available(r.now, pod, r.set.Spec.MinReadySeconds)
	isFlawed := len(r.repairs(ordinal, pod)) > 0
	add(ready, isReady)
	add(available, isAvailable)
	add(warming, isReady && !isAvailable)
	add(flawed, isFlawed)
	if !r.wanted(ordinal) {
		add(surplus, true)
		add(surplusUnavailable, !isAvailable)
		// Wait until its claims have the owner references of the retention policy.
		add(removable, staying && !isFlawed)
		return pod, in
	}
	add(unavailable, !isAvailable || !staying)
	add(finished, staying && podstate.Finished(pod))
	if r.rolling() && podstate.Active(pod) && ordinal >= r.partition && pod.Labels[appsv1.StatefulSetRevisionLabel] != r.history.Latest.Name {
		add(outdated, isAvailable)
		add(broken, !isReady)
	}
	return pod, in
}

// claimPod returns the ordinal's pod if it is the set's, or the write that adopts or releases it.
func (r *roster) claimPod(ordinal int) (*corev1.Pod, []reconcile.Write) {
	pod := r.lookup.pod(r.podName(ordinal))
	if pod == nil {
		return nil, nil
	}
	owned, writes := controllerref.Claim(r.set, kind, controllerref.Matching[*corev1.Pod](r.selector), []*corev1.Pod{pod})
	if len(owned) == 0 {
		return nil, writes
	}
	return pod, nil
}

func (r *roster) countPod(pod *corev1.Pod, by int32) {
	revision := pod.Labels[appsv1.StatefulSetRevisionLabel]
	t := r.byRevision[revision]
	if t.pods += by; pod.DeletionTimestamp == nil {
		t.staying += by
	}
	r.byRevision[revision] = t
}

func (r *roster) wanted(ordinal int) bool { return r.start <= ordinal && ordinal < r.end }

func (r *roster) rolling() bool {
	return r.set.Spec.UpdateStrategy.Type == appsv1.RollingUpdateStatefulSetStrategyType
}

func (r *roster) count(c class) int { return r.in[c].Len() }

// lowest returns up to n ordinals of a class, ascending.
func (r *roster) lowest(c class, n int) []int { return take(r.in[c].Ascend, n) }

// highest returns up to n ordinals of a class, descending.
func (r *roster) highest(c class, n int) []int { return take(r.in[c].Descend, n) }

func take(walk func(btree.ItemIteratorG[int]), n int) (ordinals []int) {
	if n > 0 {
		walk(func(ordinal int) bool {
			ordinals = append(ordinals, ordinal)
			return len(ordinals) < n
		})
	}
	return ordinals
}
