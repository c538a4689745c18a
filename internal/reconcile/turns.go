package reconcile

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/minicp-dev/minicp/internal/turns"
)

// joinTurns replaces the workers in a seeded cluster. A turn reconciles the keys that were queued when it began.
func (r *Runner[K]) joinTurns() {
	worker, left := r.env.Health.NewWorker(r.env.Component), 0
	r.env.Turns.Join(turns.Component{
		BeginTurn: func() { left = r.queue.sort() },
		Step: func(ctx context.Context) bool {
			if left == 0 {
				return false
			}
			left--
			key, failures, ok := r.queue.get()
			if ok {
				out := r.work(ctx, worker, key, failures)
				// These are on wall time. The key waits for the next round instead.
				out.backoff, out.yield = 0, 0
				r.queue.done(key, out)
			}
			return ok
		},
	})
}

// sort orders the queued keys by their text, because handlers may add them in the order of a map. It returns their number.
func (q *queue[K]) sort() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.fifo) > 1 {
		texts := make(map[K]string, len(q.fifo))
		for _, key := range q.fifo {
			texts[key] = fmt.Sprint(key)
		}
		slices.SortFunc(q.fifo, func(a, b K) int { return strings.Compare(texts[a], texts[b]) })
	}
	return len(q.fifo)
}
