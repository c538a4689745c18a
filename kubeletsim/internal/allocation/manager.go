package allocation

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Manager records the allocation of each admitted pod, by node. The zero value is empty.
type Manager struct {
	mu    sync.Mutex
	nodes map[string]*nodeAllocations
}

type nodeAllocations struct {
	pods  map[types.UID]Allocation
	total Allocation
}

// Others is what the other pods on a pod's node hold.
func (m *Manager) Others(pod *corev1.Pod) Allocation {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.others(pod)
}

func (m *Manager) others(pod *corev1.Pod) Allocation {
	if node := m.nodes[pod.Spec.NodeName]; node != nil {
		return node.total.Minus(node.pods[pod.UID])
	}
	return Allocation{}
}

// Has reports whether a pod has an allocation.
func (m *Manager) Has(pod *corev1.Pod) (found bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if node := m.nodes[pod.Spec.NodeName]; node != nil {
		_, found = node.pods[pod.UID]
	}
	return found
}

// Reserve sets a pod's allocation. It returns false if that no longer fits, because another pod was admitted after the
// caller read Others.
func (m *Manager) Reserve(pod *corev1.Pod, wanted Allocation, node *corev1.Node) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	others := m.others(pod)
	// A resize keeps its ports, so only a new pod can conflict.
	if wanted.Shortages(others, node) != nil || pod.Status.StartTime == nil && wanted.PortsConflict(others) {
		return false
	}
	m.set(pod, wanted, others)
	return true
}

// Restore records a pod that was admitted before the kubelet started.
func (m *Manager) Restore(pod *corev1.Pod) {
	held := Held(pod)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.set(pod, held, m.others(pod))
}

func (m *Manager) set(pod *corev1.Pod, own, others Allocation) {
	if m.nodes == nil {
		m.nodes = map[string]*nodeAllocations{}
	}
	node := m.nodes[pod.Spec.NodeName]
	if node == nil {
		node = &nodeAllocations{pods: map[types.UID]Allocation{}}
		m.nodes[pod.Spec.NodeName] = node
	}
	node.pods[pod.UID], node.total = own, others.Plus(own)
}

// Release frees a pod's allocation.
func (m *Manager) Release(pod *corev1.Pod) {
	m.mu.Lock()
	defer m.mu.Unlock()
	node := m.nodes[pod.Spec.NodeName]
	if node == nil {
		return
	}
	node.total = m.others(pod)
	delete(node.pods, pod.UID)
	if len(node.pods) == 0 {
		delete(m.nodes, pod.Spec.NodeName)
	}
}
