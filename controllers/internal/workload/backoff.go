package workload

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

const (
	// shortLife is the age below which a pod that ends counts as having ended at once.
	shortLife = 5 * time.Second
	// freeFailures is how many pods of a first round may end at once and still be replaced without delay.
	freeFailures = 20
	firstDelay   = time.Second
	maxDelay     = 5 * time.Minute
	// trialPeriod is how long the one pod after a delay has to last before the others follow.
	trialPeriod = 2 * time.Second
)

// Backoff slows the replacement of pods that keep ending at once, such as those that a
// kubelet rejects. For a ReplicaSet of three whose template names a node that is too small:
//
//	0 s  3 pods are rejected, and replaced at once. Those are rejected too.
//	1 s  1 trial pod is rejected.
//	3 s  1 trial pod is rejected. The delay goes on doubling, up to five minutes.
//	7 s  The node has grown, and 1 trial pod runs.
//	9 s  The other 2 are created.
//
// A new generation of the owner starts afresh.
type Backoff struct {
	mu sync.Mutex
	// streaks is by owner, and then by node for a DaemonSet and by "" for the others.
	streaks map[kube.Key]map[string]*streak
}

// streak is an owner's run of pods that ended at once.
type streak struct {
	owner      types.UID
	generation int64
	// rounds counts how often a replacement has failed in turn, and the first failure.
	rounds, failures int
	last             time.Time
	cause            string
	// planned is set once a plan has seen this round. Until then, new pods are from the plan that failed.
	planned bool
	// replacements are the pods created since then, the first of them at tried.
	replacements sets.Set[types.UID]
	tried        time.Time
}

// NewBackoff follows the pods that owners of one kind control. nodeOf, if not nil, gives
// each node a backoff of its own. Call it before any handler that queues the owners.
func NewBackoff[T kube.Pointer](env component.Env, kind schema.GroupVersionKind, owners informer.Cache[T], nodeOf func(*corev1.Pod) string) *Backoff {
	b := &Backoff{streaks: map[kube.Key]map[string]*streak{}}
	nodes := informer.CacheOf[*corev1.Node](env.Informers.Core().V1().Nodes())
	var none T
	owners.OnChange(func(old, current T) {
		if current == none {
			b.mu.Lock()
			defer b.mu.Unlock()
			delete(b.streaks, kube.KeyOf(old))
		}
	})
	informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods()).OnChange(func(old, pod *corev1.Pod) {
		if pod == nil || pod.DeletionTimestamp != nil {
			return
		}
		ref := metav1.GetControllerOfNoCopy(pod)
		if ref == nil || ref.Kind != kind.Kind {
			return
		}
		cause := endsAtOnce(env.Clock, old, pod, nodes)
		if old != nil && cause == "" {
			return
		}
		key, node := kube.Key{Namespace: pod.Namespace, Name: ref.Name}, ""
		if nodeOf != nil {
			node = nodeOf(pod)
		}
		if old == nil {
			b.created(env.Clock, key, node, pod.UID)
		}
		if cause == "" {
			return
		}
		if owner := owners.Get(key.Namespace, key.Name); owner != none && owner.GetUID() == ref.UID {
			b.failed(env.Clock.Now(), owner, node, pod, cause)
		}
	})
	return b
}

// endsAtOnce returns the cause if this change ends a new pod, or binds it where a taint will.
func endsAtOnce(clock *clock.Clock, old, pod *corev1.Pod, nodes informer.Cache[*corev1.Node]) (cause string) {
	switch bound := pod.Spec.NodeName != "" && (old == nil || old.Spec.NodeName == ""); {
	case old != nil && !podstate.Finished(old) && podstate.Finished(pod):
		cause = strings.TrimSuffix(cmp.Or(pod.Status.Reason, string(pod.Status.Phase))+": "+pod.Status.Message, ": ")
	case bound:
		if stay, limited := podstate.Tolerance(pod, nodes.Get("", pod.Spec.NodeName)); limited && stay < shortLife {
			cause = fmt.Sprintf("node %s has a NoExecute taint that evicts it", pod.Spec.NodeName)
		}
	}
	if cause == "" || clock.Since(pod.CreationTimestamp.Time) >= shortLife {
		return ""
	}
	return cause
}

func (b *Backoff) created(clock *clock.Clock, owner kube.Key, node string, pod types.UID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.streaks[owner][node]
	if s == nil {
		return
	}
	if now := clock.Now(); s.over(now) {
		delete(b.streaks[owner], node)
	} else if s.planned && s.replacements.Insert(pod).Len() == 1 {
		s.tried = now
	}
}

func (b *Backoff) failed(now time.Time, owner metav1.Object, node string, pod *corev1.Pod, cause string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := kube.KeyOf(owner)
	s := b.streaks[key][node]
	if s == nil || !s.belongsTo(owner) || s.over(now) {
		s = &streak{owner: owner.GetUID(), generation: owner.GetGeneration()}
		if b.streaks[key] == nil {
			b.streaks[key] = map[string]*streak{}
		}
		b.streaks[key][node] = s
	}
	if s.rounds == 0 || s.replacements.Has(pod.UID) {
		s.rounds, s.planned, s.replacements = s.rounds+1, false, sets.New[types.UID]()
	}
	s.failures, s.last, s.cause = s.failures+1, now, fmt.Sprintf("pod %s ended at once: %s", pod.Name, cause)
}

func (s *streak) belongsTo(owner metav1.Object) bool {
	return s.owner == owner.GetUID() && s.generation == owner.GetGeneration()
}

func (s *streak) over(now time.Time) bool { return now.Sub(s.last) > 2*maxDelay }

// Delay is what a Backoff asks of one plan. The zero value asks nothing.
type Delay struct {
	// Until is when pods may be created again, if not now.
	Until time.Time
	// Trial allows one pod now.
	Trial bool
	Cause string
}

// Delays returns an owner's delays, by node or under "".
func (b *Backoff) Delays(now time.Time, owner metav1.Object) (delays map[string]Delay) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for node, s := range b.streaks[kube.KeyOf(owner)] {
		s.planned = true
		if delay := s.delay(now); delay != (Delay{}) && s.belongsTo(owner) {
			if delays == nil {
				delays = map[string]Delay{}
			}
			delays[node] = delay
		}
	}
	return delays
}

func (s *streak) delay(now time.Time) Delay {
	retry := s.last.Add(min(firstDelay<<min(max(s.rounds-2, 0), 16), maxDelay))
	switch {
	case s.over(now) || s.rounds == 1 && s.failures <= freeFailures:
	case now.Before(retry):
		return Delay{Until: retry, Cause: s.cause}
	case s.replacements.Len() == 0:
		return Delay{Trial: true}
	case now.Before(s.tried.Add(trialPeriod)):
		return Delay{Until: s.tried.Add(trialPeriod)}
	}
	return Delay{}
}

// Allow returns how many of the missing pods may be created now, and has p wake for the rest.
func (d Delay) Allow(p *reconcile.Plan, owner kube.Object, missing int) int {
	switch {
	case d.Trial:
		return min(missing, 1)
	case d.Until.IsZero() || missing == 0:
		return missing
	}
	p.WakeAt(d.Until)
	if d.Cause != "" {
		p.Record(recorder.Warning(owner, "BackOff", "Back-off creating pods: %s", d.Cause))
	}
	return 0
}
