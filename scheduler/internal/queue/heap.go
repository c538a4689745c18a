package queue

import "container/heap"

// order is how a heap sorts. A pod is in at most one heap of each order, and stores its index in it.
type order int

const (
	byPriority order = iota
	byBackoffExpiry
)

type podHeap struct {
	order order
	pods  []*Pod
}

func (h *podHeap) add(pod *Pod)    { heap.Push(h, pod) }
func (h *podHeap) remove(pod *Pod) { heap.Remove(h, pod.index[h.order]) }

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
	case h.order == byBackoffExpiry && !a.backoffExpiry.Equal(b.backoffExpiry):
		return a.backoffExpiry.Before(b.backoffExpiry)
	case a.Info.Priority != b.Info.Priority:
		return a.Info.Priority > b.Info.Priority
	case a.Backlog != b.Backlog:
		return b.Backlog
	}
	return a.arrival < b.arrival
}

func (h *podHeap) Swap(i, j int) {
	h.pods[i], h.pods[j] = h.pods[j], h.pods[i]
	h.pods[i].index[h.order], h.pods[j].index[h.order] = i, j
}

func (h *podHeap) Push(x any) {
	pod := x.(*Pod)
	pod.index[h.order] = len(h.pods)
	h.pods = append(h.pods, pod)
}

func (h *podHeap) Pop() any {
	last := len(h.pods) - 1
	pod := h.pods[last]
	h.pods[last], h.pods = nil, h.pods[:last]
	return pod
}
