package kubeletsim

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/minicp-dev/minicp/controllers/podstate"
	"github.com/minicp-dev/minicp/controllers/reconcile"
	"github.com/minicp-dev/minicp/kubeletsim/internal/life"
)

// room keeps what the admitted pods of each node have taken. The zero value is empty.
type room struct {
	mu    sync.Mutex
	nodes map[string]*nodeRoom
}

type nodeRoom struct {
	pods  map[types.UID]share
	used  map[corev1.ResourceName]int64
	ports []corev1.ContainerPort
	// deferred are the pods whose resize waits for room.
	deferred []reconcile.Key
}

// share is what one pod takes, besides being one of so many.
type share struct {
	amounts []amount
	ports   []corev1.ContainerPort
}

type amount struct {
	name  corev1.ResourceName
	value int64
}

func valueOf(name corev1.ResourceName, quantity resource.Quantity) int64 {
	if name == corev1.ResourceCPU {
		return quantity.MilliValue()
	}
	return quantity.Value()
}

func shareOf(pod *corev1.Pod, options resourcehelper.PodResourcesOptions) (s share) {
	for name, quantity := range resourcehelper.PodRequests(pod, options) {
		if value := valueOf(name, quantity); value > 0 {
			s.amounts = append(s.amounts, amount{name, value})
		}
	}
	slices.SortFunc(s.amounts, func(a, b amount) int { return cmp.Compare(a.name, b.name) })
	for i := range pod.Spec.Containers {
		for _, port := range pod.Spec.Containers[i].Ports {
			if port.HostPort != 0 {
				s.ports = append(s.ports, port)
			}
		}
	}
	return s
}

func (r *room) on(node string) *nodeRoom {
	if r.nodes == nil {
		r.nodes = map[string]*nodeRoom{}
	}
	if r.nodes[node] == nil {
		r.nodes[node] = &nodeRoom{pods: map[types.UID]share{}, used: map[corev1.ResourceName]int64{}}
	}
	return r.nodes[node]
}

func (n *nodeRoom) take(uid types.UID, s share) {
	n.pods[uid], n.ports = s, append(n.ports, s.ports...)
	for _, a := range s.amounts {
		n.used[a.name] += a.value
	}
}

func (n *nodeRoom) free(uid types.UID) share {
	s := n.pods[uid]
	delete(n.pods, uid)
	for _, a := range s.amounts {
		n.used[a.name] -= a.value
	}
	for _, port := range s.ports {
		i := slices.Index(n.ports, port)
		n.ports = slices.Delete(n.ports, i, i+1)
	}
	return s
}

// follow counts the pods that were admitted before the fleet started, and frees
// the room of those that end. It returns the pods that wait for that room.
func (r *room) follow(old, pod *corev1.Pod) []reconcile.Key {
	if pod == nil || podstate.Finished(pod) {
		return r.release(reconcile.Latest(old, pod))
	}
	if old == nil && pod.Status.StartTime != nil {
		s := shareOf(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true})
		r.mu.Lock()
		defer r.mu.Unlock()
		r.on(pod.Spec.NodeName).free(pod.UID)
		r.on(pod.Spec.NodeName).take(pod.UID, s)
	}
	return nil
}

func (r *room) release(pod *corev1.Pod) (waiting []reconcile.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.on(pod.Spec.NodeName)
	n.free(pod.UID)
	if len(n.pods) == 0 {
		delete(r.nodes, pod.Spec.NodeName)
	}
	waiting, n.deferred = n.deferred, nil
	return waiting
}

// shortfall is the first resource of which the node has too little left for a share.
type shortfall struct {
	amount
	used, capacity int64
}

func (n *nodeRoom) lacks(s share, node *corev1.Node) *shortfall {
	for _, a := range s.amounts {
		if capacity := valueOf(a.name, node.Status.Allocatable[a.name]); n.used[a.name]+a.value > capacity {
			return &shortfall{a, n.used[a.name], capacity}
		}
	}
	return nil
}

func (s *shortfall) String() string {
	return fmt.Sprintf("Node didn't have enough resource: %s, requested: %d, used: %d, capacity: %d", s.name, s.value, s.used, s.capacity)
}

func (r *room) admit(pod *corev1.Pod, node *corev1.Node) *life.Refusal {
	if pod.Spec.NodeSelector != nil || pod.Spec.Affinity != nil {
		if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches {
			return &life.Refusal{Reason: "NodeAffinity", Message: "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector"}
		}
	}
	s := shareOf(pod, resourcehelper.PodResourcesOptions{})
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.on(node.Name)
	n.free(pod.UID)
	short := n.lacks(s, node)
	if most := node.Status.Allocatable.Pods().Value(); int64(len(n.pods)) >= most {
		short = &shortfall{amount{corev1.ResourcePods, 1}, int64(len(n.pods)), most}
	}
	if short != nil {
		return &life.Refusal{Reason: "OutOf" + string(short.name), Message: short.String()}
	}
	for _, wanted := range s.ports {
		if slices.ContainsFunc(n.ports, func(held corev1.ContainerPort) bool { return clash(wanted, held) }) {
			return &life.Refusal{Reason: "NodePorts", Message: "Predicate NodePorts failed: node(s) didn't have free ports for the requested pod ports"}
		}
	}
	n.take(pod.UID, s)
	return nil
}

func clash(a, b corev1.ContainerPort) bool {
	everywhere := func(address string) bool { return address == "" || address == "0.0.0.0" }
	return a.HostPort == b.HostPort && a.Protocol == b.Protocol && (a.HostIP == b.HostIP || everywhere(a.HostIP) || everywhere(b.HostIP))
}

// resize also returns the pods to wake, as it may have made room for them.
func (r *room) resize(pod *corev1.Pod, node *corev1.Node) (*life.Refusal, []reconcile.Key) {
	wanted := shareOf(pod, resourcehelper.PodResourcesOptions{})
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.on(node.Name)
	had := n.free(pod.UID)
	short := n.lacks(wanted, node)
	if short == nil {
		n.take(pod.UID, wanted)
		waiting := n.deferred
		n.deferred = nil
		return nil, waiting
	}
	n.take(pod.UID, had)
	if short.value > short.capacity {
		return &life.Refusal{Reason: corev1.PodReasonInfeasible, Message: fmt.Sprintf(
			"Node didn't have enough capacity: %s, requested: %d, capacity: %d", short.name, short.value, short.capacity)}, nil
	}
	if key := reconcile.KeyOf(pod); !slices.Contains(n.deferred, key) {
		n.deferred = append(n.deferred, key)
	}
	return &life.Refusal{Reason: corev1.PodReasonDeferred, Message: short.String()}, nil
}
