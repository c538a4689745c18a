// Package turns runs the built-in components of a seeded cluster one at a time, so that the same requests always lead
// to the same cluster.
//
// It is a discrete-event simulation that follows the wall clock. For example, a client creates a Deployment whose pods
// take two seconds to start:
//
//  1. The request waits until the components have nothing to do, and keeps them waiting while it is served.
//  2. With the clock held, the components take turns in the order in which they joined, until a round finds no work.
//     The ReplicaSet and its pods are created, and the pods are bound, all at one instant.
//  3. The clock runs again. When the pods' timers are due, it is held at exactly their deadline, and step 2 repeats.
//
// If step 2 takes longer than two seconds, the cluster's time lags behind and then catches up from timer to timer. The
// order of events is the same on any machine.
package turns

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/clock"
)

const (
	// A write stops waiting after stallLimit without progress, because a component may be calling the webhook that sent it.
	stallLimit = 2 * time.Second
	// It also stops after waitLimit, so that a user can delete what keeps the cluster busy.
	waitLimit = 30 * time.Second
)

// Component is a participant of a Sequencer.
type Component struct {
	// BeginTurn is called at the start of each turn. It may be nil.
	BeginTurn func()
	// Step does one piece of the turn's work, with its writes. It returns false if none was left.
	Step func(ctx context.Context) bool
	// WaitsForBatch keeps the component from its turns during a Batch.
	WaitsForBatch bool
}

// Sequencer gives components their turns. An unseeded cluster has a nil one, on which Wake, Write and Batch may be called.
type Sequencer struct {
	clock      *clock.Clock
	activity   *activity.Counter
	components []Component
	progress   atomic.Uint64
	wakeUp     chan struct{}
	stopped    chan struct{}

	mu               sync.Mutex
	pending, running bool // each counts as activity
	writes, batches  int
	idle             chan struct{} // closed while neither pending nor running
}

// New returns a sequencer, which takes over the clock's timers.
func New(clock *clock.Clock, activity *activity.Counter) *Sequencer {
	s := &Sequencer{clock: clock, activity: activity, wakeUp: make(chan struct{}, 1), stopped: make(chan struct{}), idle: make(chan struct{})}
	close(s.idle)
	clock.Drive(s.Wake)
	return s
}

// Join adds a component to the end of the round. Call it before Run.
func (s *Sequencer) Join(c Component) { s.components = append(s.components, c) }

// Stopped is closed once no component will get another turn.
func (s *Sequencer) Stopped() <-chan struct{} { return s.stopped }

// Wake says that a component has work. It never blocks.
func (s *Sequencer) Wake() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.pending {
		if !s.running {
			s.idle = make(chan struct{})
		}
		s.pending = true
		s.activity.Begin()
	}
	select {
	case s.wakeUp <- struct{}{}:
	default:
	}
}

// Progress says that a long step is not stalled.
func (s *Sequencer) Progress() { s.progress.Add(1) }

// Write runs a write from outside between turns, once the components have finished with those before it.
func (s *Sequencer) Write(ctx context.Context, write func()) {
	if s == nil {
		write()
		return
	}
	s.awaitIdle(ctx, &s.writes)
	defer s.leave(&s.writes)
	write()
}

// Batch holds the clock, and the components that wait for a batch, while send makes its writes.
func (s *Sequencer) Batch(ctx context.Context, send func() error) error {
	if s == nil {
		return send()
	}
	s.awaitIdle(ctx, &s.batches)
	defer s.leave(&s.batches)
	return send()
}

// awaitIdle waits for an idle moment, and in it holds the clock and increments count.
func (s *Sequencer) awaitIdle(ctx context.Context, count *int) {
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	for keepWaiting := true; keepWaiting && (s.pending || s.running); {
		idle, progress := s.idle, s.progress.Load()
		s.mu.Unlock()
		select {
		case <-idle:
		case <-time.After(stallLimit):
			keepWaiting = s.progress.Load() != progress
		case <-ctx.Done():
			keepWaiting = false
		case <-s.stopped:
			keepWaiting = false
		}
		s.mu.Lock()
	}
	*count++
	s.clock.Hold()
}

func (s *Sequencer) leave(count *int) {
	s.mu.Lock()
	*count--
	s.mu.Unlock()
	s.Wake()
}

// Run gives turns until ctx ends.
func (s *Sequencer) Run(ctx context.Context) {
	defer close(s.stopped)
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wakeUp:
		}
		if inBatch, ok := s.begin(); ok {
			for s.round(ctx, inBatch) || !inBatch && ctx.Err() == nil && s.clock.Step() {
			}
			s.end()
		}
	}
}

func (s *Sequencer) begin() (inBatch, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.pending || s.writes > 0 {
		return false, false
	}
	s.pending, s.running = false, true
	s.clock.Hold()
	return s.batches > 0, true
}

func (s *Sequencer) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = false
	if !s.pending {
		if s.writes+s.batches == 0 {
			s.clock.Release()
		}
		close(s.idle)
	}
	s.activity.End()
}

// round reports whether any component had work.
func (s *Sequencer) round(ctx context.Context, inBatch bool) (worked bool) {
	for _, c := range s.components {
		if inBatch && c.WaitsForBatch {
			continue
		}
		if c.BeginTurn != nil {
			c.BeginTurn()
		}
		for ctx.Err() == nil && c.Step(ctx) {
			worked = true
			s.Progress()
		}
	}
	return worked
}
