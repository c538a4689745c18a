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
	// earlyFailureAge is the age below which a pod that ends counts as an early failure.
	earlyFailureAge = 5 * time.Second
	// freeFailures is how many early failures of the first round are replaced without delay.
	freeFailures = 20
	firstDelay   = time.Second
	maxDelay     = 5 * time.Minute
	// trialPeriod is how long the trial pod after a delay must survive before the other pods are created.
	trialPeriod = 2 * time.Second
)

// Backoff delays the replacement of pods that keep failing right after creation, such as those that a kubelet
// rejects. For a ReplicaSet of three whose template names a node that is too small:
//
//	0 s  3 pods are rejected, and replaced at once. Those are rejected too.
//	1 s  1 trial pod is rejected.
//	3 s  1 trial pod is rejected. The delay goes on doubling, up to five minutes.
//	7 s  The node has grown, and 1 trial pod runs.
//	9 s  The other 2 are created.
//
// A new generation of the owner resets the backoff.
type Backoff struct {
	mu sync.Mutex
	// records is keyed by owner, and then by node name for a DaemonSet or by "" for other kinds.
	records map[kube.Key]map[string]*failureRecord
}

// failureRecord tracks an owner's consecutive early failures.
type failureRecord struct {
	owner      types.UID
	generation int64
	// rounds is 1 at the first failure, and grows each time a replacement pod fails too. failures counts all failed
	// pods.
	rounds, failures int
	last             time.Time
	cause            string
	// planned is set once Delays has been called in this round. Pods created before that come from the plan that
	// failed, and are not replacements.
	planned bool
	// replacements are the pods created since planned was set. tried is when the first of them was created.
	replacements sets.Set[types.UID]
	tried        time.Time
}

// NewBackoff watches the pods that owners of one kind control. If nodeOf is not nil, each node gets its own backoff.
// Call it before adding any handler that queues the owners.
func NewBackoff[T kube.Pointer](env component.Env, kind schema.GroupVersionKind, owners informer.Cache[T], nodeOf func(*corev1.Pod) string) *Backoff {
	b := &Backoff{records: map[kube.Key]map[string]*failureRecord{}}
	nodes := informer.CacheOf[*corev1.Node](env.Informers.Core().V1().Nodes())
	var none T
	owners.OnChange(func(old, current T) {
		if current == none {
			b.mu.Lock()
			defer b.mu.Unlock()
			delete(b.records, kube.KeyOf(old))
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
		cause := earlyFailure(env.Clock, old, pod, nodes)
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

// earlyFailure returns the cause if this change ends a new pod, or binds it to a node whose taint will evict it at
// once. Otherwise it returns "". Such a pod counts only when it is bound, although its kubelet may reject it before
// the eviction.
func earlyFailure(clock *clock.Clock, old, pod *corev1.Pod, nodes informer.Cache[*corev1.Node]) (cause string) {
	bound := pod.Spec.NodeName != "" && (old == nil || old.Spec.NodeName == "")
	ended := old != nil && !podstate.Finished(old) && podstate.Finished(pod)
	if !bound && !ended {
		return ""
	}
	stay, limited := podstate.TolerationLimit(pod, nodes.Get("", pod.Spec.NodeName))
	switch evicted := limited && stay < earlyFailureAge; {
	case evicted && bound:
		cause = fmt.Sprintf("node %s has a NoExecute taint that evicts it", pod.Spec.NodeName)
	case !evicted && ended:
		cause = strings.TrimSuffix(cmp.Or(pod.Status.Reason, string(pod.Status.Phase))+": "+pod.Status.Message, ": ")
	}
	if cause == "" || clock.Since(pod.CreationTimestamp.Time) >= earlyFailureAge {
		return ""
	}
	return cause
}

func (b *Backoff) created(clock *clock.Clock, owner kube.Key, node string, pod types.UID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.records[owner][node]
	if s == nil {
		return
	}
	if now := clock.Now(); s.expired(now) {
		delete(b.records[owner], node)
	} else if s.planned && s.replacements.Insert(pod).Len() == 1 {
		s.tried = now
	}
}

func (b *Backoff) failed(now time.Time, owner metav1.Object, node string, pod *corev1.Pod, cause string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := kube.KeyOf(owner)
	s := b.records[key][node]
	if s == nil || !s.belongsTo(owner) || s.expired(now) {
		s = &failureRecord{owner: owner.GetUID(), generation: owner.GetGeneration()}
		if b.records[key] == nil {
			b.records[key] = map[string]*failureRecord{}
		}
		b.records[key][node] = s
	}
	if s.rounds == 0 || s.replacements.Has(pod.UID) {
		s.rounds, s.planned, s.replacements = s.rounds+1, false, sets.New[types.UID]()
	}
	s.failures, s.last, s.cause = s.failures+1, now, fmt.Sprintf("pod %s ended right after its creation: %s", pod.Name, cause)
}

func (s *failureRecord) belongsTo(owner metav1.Object) bool {
	return s.owner == owner.GetUID() && s.generation == owner.GetGeneration()
}

func (s *failureRecord) expired(now time.Time) bool { return now.Sub(s.last) > 2*maxDelay }

// Delay is the restriction that a Backoff puts on one plan. The zero value restricts nothing.
type Delay struct {
	// Until is when pods may be created again, if not now.
	Until time.Time
	// Trial allows one pod now.
	Trial bool
	Cause string
}

// Delays returns an owner's delays, keyed by node name or by "". Call it once before each plan, and pass the result in:
// pods that are created after the call count as replacements.
func (b *Backoff) Delays(now time.Time, owner metav1.Object) (delays map[string]Delay) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for node, s := range b.records[kube.KeyOf(owner)] {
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

func (s *failureRecord) delay(now time.Time) Delay {
	retry := s.last.Add(min(firstDelay<<min(max(s.rounds-2, 0), 16), maxDelay))
	switch {
	case s.expired(now) || s.rounds == 1 && s.failures <= freeFailures:
	case now.Before(retry):
		return Delay{Until: retry, Cause: s.cause}
	case s.replacements.Len() == 0:
		return Delay{Trial: true}
	case now.Before(s.tried.Add(trialPeriod)):
		return Delay{Until: s.tried.Add(trialPeriod)}
	}
	return Delay{}
}

// Allow returns how many of the missing pods may be created now, and requeues p for the rest.
func (d Delay) Allow(p *reconcile.Plan, owner kube.Object, missing int) int {
	switch {
	case d.Trial:
		return min(missing, 1)
	case d.Until.IsZero() || missing == 0:
		return missing
	}
	p.RequeueAt(d.Until)
	if d.Cause != "" {
		p.Record(recorder.Warning(owner, "BackOff", "Back-off creating pods: %s", d.Cause))
	}
	return 0
}
