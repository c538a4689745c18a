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
	"github.com/minicp-dev/minicp/internal/revision"
)

// class is a property of an ordinal. An ordinal may be in several classes.
type class int

const (
	// Ordinals within spec.replicas:
	creatable       class = iota // has no pod, and one can be created
	createBlocked                // has no pod, and createBlocker prevents one
	unavailable                  // has a pod that is not available, or is terminating
	finished                     // has a pod that has ended and must be replaced
	outdated                     // has an available pod that a rolling update must replace
	outdatedUnready              // has an unready pod that a rolling update must replace

	// Ordinals that a scale-down removes:
	condemned            // has a pod
	condemnedUnavailable // has a pod that is not available
	deletable            // has a pod that may be deleted now

	// All ordinals:
	ready
	available
	awaitingMinReady // is ready, and not yet for minReadySeconds
	needsClaiming    // has a pod to adopt or release
	superseded       // has a pod that the Recreate strategy must see gone
	mustRecreate     // has such a pod that is not terminating yet
	needsUpdate      // has a pod whose labels or claims must be updated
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
type ordinalIndex struct {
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
	start, partition, indexedEnd, end int

	pods          map[int]*corev1.Pod
	classesOf     map[int][]class
	in            [classes]*btree.BTreeG[int]
	byRevision    map[string]revisionCount
	nextAvailable time.Time
}

type revisionCount struct{ pods, notDeleting int32 }

func newOrdinalIndex(now time.Time, set *appsv1.StatefulSet, h history.History, candidates []*corev1.Pod, lookup lookup) *ordinalIndex {
	x := &ordinalIndex{
		selector: kube.Selector(set.Spec.Selector), history: h, lookup: lookup,
		current: h.Latest, currentTemplate: &set.Spec.Template,
		pods: map[int]*corev1.Pod{}, classesOf: map[int][]class{}, byRevision: map[string]revisionCount{},
	}
	for _, older := range h.Revisions {
		if older != h.Latest && older.Name == set.Status.CurrentRevision {
			if template := revision.Template(older); template != nil {
				x.current, x.currentTemplate = older, template
			}
		}
	}
	if set.Spec.Ordinals != nil {
		x.start = int(set.Spec.Ordinals.Start)
	}
	x.partition, x.indexedEnd, x.end = x.start, x.start, x.start+int(*set.Spec.Replicas)
	if limits := set.Spec.UpdateStrategy.RollingUpdate; limits != nil && limits.Partition != nil {
		x.partition += int(*limits.Partition)
	}
	for c := range x.in {
		x.in[c] = btree.NewOrderedG[int](16)
	}
	var ordinals []int
	for _, pod := range candidates {
		if prefix, ordinal, ok := splitOrdinal(pod.Name); ok && prefix == set.Name {
			ordinals = append(ordinals, ordinal)
		}
	}
	x.refresh(now, set, ordinals)
	return x
}

// validFor reports whether the index can be reused for this version of its set.
func (x *ordinalIndex) validFor(set *appsv1.StatefulSet) bool {
	return set.UID == x.set.UID && set.Generation == x.set.Generation && set.DeletionTimestamp.Equal(x.set.DeletionTimestamp) &&
		(set.Status.CurrentRevision == x.current.Name || set.Status.CurrentRevision == x.set.Status.CurrentRevision)
}

// refresh reclassifies the changed ordinals, and those whose minReadySeconds has passed.
func (x *ordinalIndex) refresh(now time.Time, set *appsv1.StatefulSet, changed []int) {
	x.now, x.set = now, set
	if !x.nextAvailable.IsZero() && !now.Before(x.nextAvailable) {
		x.nextAvailable = time.Time{}
		changed = append(changed, x.lowest(awaitingMinReady, x.count(awaitingMinReady))...)
	}
	slices.Sort(changed)
	for _, ordinal := range slices.Compact(changed) {
		x.reindex(ordinal)
	}
	for x.indexedEnd < x.end && x.count(creatable) < workload.Burst {
		x.indexedEnd++
		if x.pods[x.indexedEnd-1] == nil {
			x.reindex(x.indexedEnd - 1)
		}
	}
}

func (x *ordinalIndex) reindex(ordinal int) {
	for _, c := range x.classesOf[ordinal] {
		x.in[c].Delete(ordinal)
	}
	if old := x.pods[ordinal]; old != nil {
		x.countPod(old, -1)
	}
	delete(x.classesOf, ordinal)
	delete(x.pods, ordinal)

	pod, in := x.classify(ordinal)
	if pod != nil {
		x.pods[ordinal] = pod
		x.countPod(pod, 1)
	}
	if len(in) > 0 {
		x.classesOf[ordinal] = in
	}
	for _, c := range in {
		x.in[c].ReplaceOrInsert(ordinal)
	}
	if slices.Contains(in, awaitingMinReady) {
		if at := podstate.AvailableAt(pod, x.set.Spec.MinReadySeconds); x.nextAvailable.IsZero() || at.Before(x.nextAvailable) {
			x.nextAvailable = at
		}
	}
}

// classify returns the ordinal's pod, if it has one of its own, and its classes.
func (x *ordinalIndex) classify(ordinal int) (_ *corev1.Pod, in []class) {
	add := func(c class, applies bool) {
		if applies {
			in = append(in, c)
		}
	}
	pod, claims := x.claimPod(ordinal)
	add(needsClaiming, len(claims) > 0)
	if pod == nil {
		if x.wanted(ordinal) && ordinal < x.indexedEnd {
			free := x.createBlocker(ordinal) == ""
			add(creatable, free)
			add(createBlocked, !free)
		}
		return nil, in
	}

	notDeleting := pod.DeletionTimestamp == nil
	isReady := pod.Status.Phase == corev1.PodRunning && podstate.Ready(pod)
	isAvailable := isReady && podstate.Available(x.now, pod, x.set.Spec.MinReadySeconds)
	mustUpdate := len(x.updates(ordinal, pod)) > 0
	add(ready, isReady)
	add(available, isAvailable)
	add(awaitingMinReady, isReady && !isAvailable)
	add(needsUpdate, mustUpdate)
	isOld := pod.Labels[appsv1.StatefulSetRevisionLabel] != x.history.Latest.Name
	add(superseded, isOld && x.recreates())
	// A scale-down must first give the claims their owner references.
	add(mustRecreate, isOld && x.recreates() && notDeleting && (x.wanted(ordinal) || !mustUpdate))
	if !x.wanted(ordinal) {
		add(condemned, true)
		add(condemnedUnavailable, !isAvailable)
		// Wait until its claims have the owner references of the retention policy.
		add(deletable, notDeleting && !mustUpdate)
		return pod, in
	}
	add(unavailable, !isAvailable || !notDeleting)
	add(finished, notDeleting && podstate.Finished(pod))
	if x.rolling() && podstate.Active(pod) && ordinal >= x.partition && isOld {
		add(outdated, isAvailable)
		add(outdatedUnready, !isReady)
	}
	return pod, in
}

// claimPod returns the ordinal's pod if it is the set's, or the write that adopts or releases it.
func (x *ordinalIndex) claimPod(ordinal int) (*corev1.Pod, []reconcile.Write) {
	pod := x.lookup.pod(x.podName(ordinal))
	if pod == nil {
		return nil, nil
	}
	owned, writes := controllerref.Claim(x.set, kind, controllerref.Matching[*corev1.Pod](x.selector), []*corev1.Pod{pod})
	if len(owned) == 0 {
		return nil, writes
	}
	return pod, nil
}

func (x *ordinalIndex) countPod(pod *corev1.Pod, by int32) {
	revision := pod.Labels[appsv1.StatefulSetRevisionLabel]
	t := x.byRevision[revision]
	t.pods += by
	if pod.DeletionTimestamp == nil {
		t.notDeleting += by
	}
	x.byRevision[revision] = t
}

func (x *ordinalIndex) wanted(ordinal int) bool { return x.start <= ordinal && ordinal < x.end }

func (x *ordinalIndex) rolling() bool {
	return x.set.Spec.UpdateStrategy.Type == appsv1.RollingUpdateStatefulSetStrategyType
}

func (x *ordinalIndex) count(c class) int { return x.in[c].Len() }

// lowest returns up to n ordinals of a class, ascending.
func (x *ordinalIndex) lowest(c class, n int) []int { return take(x.in[c].Ascend, n) }

// highest returns up to n ordinals of a class, descending.
func (x *ordinalIndex) highest(c class, n int) []int { return take(x.in[c].Descend, n) }

func take(walk func(btree.ItemIteratorG[int]), n int) (ordinals []int) {
	if n > 0 {
		walk(func(ordinal int) bool {
			ordinals = append(ordinals, ordinal)
			return len(ordinals) < n
		})
	}
	return ordinals
}
