package node

import (
	"sync"
	"time"

	"github.com/minicp-dev/minicp/internal/clock"
)

// A node is lost after 50 seconds of silence, in two stages. The second begins
// only when this process notices that the first has ended, so that after any
// pause, a night's sleep too, a live kubelet has time to speak.
const (
	untilSuspect = 40 * time.Second
	untilLost    = 10 * time.Second
)

// heartbeats judges silence by when this process last heard from each node.
type heartbeats struct {
	clock  *clock.Clock
	silent func(node string)

	mu    sync.Mutex
	nodes map[string]*pulse
}

type pulse struct {
	timer            *clock.Timer
	heard, suspected time.Time
}

// hear notes a sign of life, or that a node is to be watched from now on.
func (h *heartbeats) hear(node string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.nodes[node]
	if p == nil {
		p = &pulse{timer: h.clock.NewTimer(clock.Watchdog, func() { h.silent(node) })}
		h.nodes[node] = p
	}
	p.heard, p.suspected = h.clock.Now(), time.Time{}
	p.timer.Set(p.heard.Add(untilSuspect))
}

func (h *heartbeats) forget(node string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if p := h.nodes[node]; p != nil {
		p.timer.Stop()
		delete(h.nodes, node)
	}
}

func (h *heartbeats) lost(now time.Time, node string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.nodes[node]
	if p == nil || now.Before(p.heard.Add(untilSuspect)) {
		return false
	}
	if p.suspected.IsZero() {
		p.suspected = now
		p.timer.Set(now.Add(untilLost))
	}
	return !now.Before(p.suspected.Add(untilLost))
}
