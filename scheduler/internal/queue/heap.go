package queue

import "container/heap"

// A pod is in at most one heap of each order, and remembers its place there.
type order int

const (
	byPriority order = iota
	byDeadline
)

type podHeap struct {
	order order
	pods  []*Pod
}

func (h *podHeap) add(pod *Pod)    { heap.Push(h, pod) }
func (h *podHeap) remove(pod *Pod) { heap.Remove(h, pod.place[h.order]) }

func (h *podHeap) first() *Pod {
	if len(h.pods) == 0 {
		return nil
	}
	return h.pods[0]
}

func (h *podHeap) Len() int { return len(h.pods) }

func (h *podHeap) Less(i, j int) bool {
	a, b := h.pods[i], h.pods[j]
	switch {
	case h.order == byDeadline && !a.notBefore.Equal(b.notBefore):
		return a.notBefore.Before(b.notBefore)
	case a.Info.Priority != b.Info.Priority:
		return a.Info.Priority > b.Info.Priority
	case a.Backlog != b.Backlog:
		return b.Backlog
	}
	return a.arrival < b.arrival
}

func (h *podHeap) Swap(i, j int) {
	h.pods[i], h.pods[j] = h.pods[j], h.pods[i]
	h.pods[i].place[h.order], h.pods[j].place[h.order] = i, j
}

func (h *podHeap) Push(x any) {
	pod := x.(*Pod)
	pod.place[h.order] = len(h.pods)
	h.pods = append(h.pods, pod)
}

func (h *podHeap) Pop() any {
	last := len(h.pods) - 1
	pod := h.pods[last]
	h.pods[last], h.pods = nil, h.pods[:last]
	return pod
}
