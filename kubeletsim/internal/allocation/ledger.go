package allocation

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Manager records the allocation of each admitted pod, by node. The zero value is empty.
type Ledger struct {
	mu    sync.Mutex
	nodes map[string]*nodeAllocations
}

type nodeAllocations struct {
	pods  map[types.UID]Allocation
	total Allocation
}

// Others is what the other pods on a pod's node hold.
func (l *Ledger) Others(pod *corev1.Pod) Allocation {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.others(pod)
}

func (l *Ledger) others(pod *corev1.Pod) Allocation {
	if node := l.nodes[pod.Spec.NodeName]; node != nil {
		return node.total.Minus(node.pods[pod.UID])
	}
	return Allocation{}
}

// Has reports whether a pod has an allocation.
func (l *Ledger) Has(pod *corev1.Pod) (found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if node := l.nodes[pod.Spec.NodeName]; node != nil {
		_, found = node.pods[pod.UID]
	}
	return found
}

// Reserve sets a pod's allocation. It returns false if that no longer fits, because another pod was admitted after the
// caller read Others.
func (l *Ledger) Reserve(pod *corev1.Pod, wanted Allocation, node *corev1.Node) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	others := l.others(pod)
	// A resize keeps its ports, so only a new pod can conflict.
	if wanted.Shortages(others, node) != nil || pod.Status.StartTime == nil && wanted.PortsConflict(others) {
		return false
	}
	l.set(pod, wanted, others)
	return true
}

// Restore records a pod that was admitted before the kubelet started.
func (l *Ledger) Restore(pod *corev1.Pod) {
	held := Held(pod)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.set(pod, held, l.others(pod))
}

func (l *Ledger) set(pod *corev1.Pod, own, others Allocation) {
	if l.nodes == nil {
		l.nodes = map[string]*nodeAllocations{}
	}
	node := l.nodes[pod.Spec.NodeName]
	if node == nil {
		node = &nodeAllocations{pods: map[types.UID]Allocation{}}
		l.nodes[pod.Spec.NodeName] = node
	}
	node.pods[pod.UID], node.total = own, others.Plus(own)
}

// Release frees a pod's allocation.
func (l *Ledger) Release(pod *corev1.Pod) {
	l.mu.Lock()
	defer l.mu.Unlock()
	node := l.nodes[pod.Spec.NodeName]
	if node == nil {
		return
	}
	node.total = l.others(pod)
	delete(node.pods, pod.UID)
	if len(node.pods) == 0 {
		delete(l.nodes, pod.Spec.NodeName)
	}
}
