package node

import (
	"sync"
	"time"

	"github.com/minicp-dev/minicp/internal/clock"
)

// A node times out after 50 seconds without a heartbeat, in two stages. The second stage starts only when this process
// notices that the first has ended. So if a laptop wakes after 8 hours, every node is suspect at once, but each live
// kubelet still has 10 seconds to renew its lease.
const (
	suspectAfter = 40 * time.Second
	confirmAfter = 10 * time.Second
)

// heartbeats tracks when this process last saw a heartbeat of each node.
type heartbeats struct {
	clock     *clock.Clock
	onTimeout func(node string)

	mu    sync.Mutex
	nodes map[string]*nodeHealth
}

type nodeHealth struct {
	timer               *clock.Timer
	lastSeen, suspected time.Time
}

// observe records a heartbeat, and starts monitoring the node if it is new.
func (h *heartbeats) observe(node string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.nodes[node]
	if p == nil {
		p = &nodeHealth{timer: h.clock.NewTimer(clock.Watchdog, func() { h.onTimeout(node) })}
		h.nodes[node] = p
	}
	p.lastSeen, p.suspected = h.clock.Now(), time.Time{}
	p.timer.Set(p.lastSeen.Add(suspectAfter))
}

func (h *heartbeats) forget(node string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if p := h.nodes[node]; p != nil {
		p.timer.Stop()
		delete(h.nodes, node)
	}
}

func (h *heartbeats) timedOut(now time.Time, node string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.nodes[node]
	if p == nil {
		return false
	}
	if deadline := p.lastSeen.Add(suspectAfter); now.Before(deadline) {
		// The node has changed, and its kubelet may have stopped. If an advance of the clock has parked the timer, this
		// brings it back.
		p.timer.Set(deadline)
		return false
	}
	if p.suspected.IsZero() {
		p.suspected = now
		p.timer.Set(now.Add(confirmAfter))
	}
	return !now.Before(p.suspected.Add(confirmAfter))
}
