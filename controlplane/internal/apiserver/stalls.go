package apiserver

import (
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/endpoints/responsewriter"
)

const (
	// A response is stalled once a write has been blocked from one sweep to the next.
	stallSweep = 3 * time.Second
	// maxStalled responses are left open. Past that, those stalled longest are closed.
	maxStalled = 64
)

// stalls closes watches and other reads whose clients have stopped reading, since
// each holds on to what it has yet to send. It sets a timer only while writes are made.
type stalls struct {
	armed atomic.Bool

	mu    sync.Mutex
	open  map[*trackedWriter]struct{}
	timer *time.Timer
}

type trackedWriter struct {
	http.ResponseWriter
	stalls *stalls
	// steps is odd during a write.
	steps atomic.Int64
	// Only sweep uses these.
	seen    int64
	stalled int // for how many sweeps
}

func (s *stalls) track(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			next.ServeHTTP(w, r)
			return
		}
		tracked := &trackedWriter{ResponseWriter: w, stalls: s}
		s.mu.Lock()
		if s.open == nil {
			s.open = map[*trackedWriter]struct{}{}
		}
		s.open[tracked] = struct{}{}
		s.mu.Unlock()
		defer func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.open, tracked)
		}()
		next.ServeHTTP(responsewriter.WrapForHTTP1Or2(tracked), r)
	})
}

func (w *trackedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *trackedWriter) Write(data []byte) (int, error) {
	w.begin()
	defer w.steps.Add(1)
	return w.ResponseWriter.Write(data)
}

func (w *trackedWriter) Flush() {
	w.begin()
	defer w.steps.Add(1)
	w.ResponseWriter.(http.Flusher).Flush()
}

func (w *trackedWriter) begin() {
	w.steps.Add(1)
	if s := w.stalls; !s.armed.Load() && !s.armed.Swap(true) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.timer = time.AfterFunc(stallSweep, s.sweep)
	}
}

func (s *stalls) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.armed.Store(false)
	var (
		stalled []*trackedWriter
		again   bool
	)
	for w := range s.open {
		switch steps := w.steps.Load(); {
		case steps%2 == 0:
		case steps == w.seen:
			w.stalled++
			stalled = append(stalled, w)
		default:
			w.seen, w.stalled, again = steps, 0, true
		}
	}
	slices.SortFunc(stalled, func(a, b *trackedWriter) int { return a.stalled - b.stalled })
	for _, w := range stalled[min(len(stalled), maxStalled):] {
		// A deadline in the past fails the blocked write. It cannot be set on a connection that has gone.
		_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(-time.Second))
		delete(s.open, w)
	}
	if again && !s.armed.Swap(true) {
		s.timer = time.AfterFunc(stallSweep, s.sweep)
	}
}

// stop cancels the timer. Call it after the last request has ended.
func (s *stalls) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil {
		s.timer.Stop()
	}
}
