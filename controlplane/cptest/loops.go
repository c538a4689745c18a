package cptest

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/internal/term"
)

// A controller that reacts to its own writes never blocks, so a bubble's clock stands still. These are
// the most requests at one instant that do not count as such a loop, while the test waits. At other times the
// requests may be the test's own, so the limits are higher.
const (
	maxRequestsPerObject = 300
	maxRequests          = 10_000
	busyTestFactor       = 10
)

type loop struct {
	user  string
	count int
	// query selects the loop's writes.
	query control.Query
}

// loopDetector counts a bubble's requests since its clock last moved.
type loopDetector struct {
	waiting atomic.Bool

	mu       sync.Mutex
	instant  time.Time
	total    int
	byObject map[control.Query]int
	clients  sets.Set[string]
	found    *loop
	reported bool
	onLoop   func()
}

// observe rejects the requests of a loop. The controller then backs off, so the clock moves again.
func (d *loopDetector) observe(user string, info *request.RequestInfo) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if now := time.Now(); !now.Equal(d.instant) {
		d.instant, d.total, d.byObject = now, 0, map[control.Query]int{}
	}
	if d.clients == nil {
		d.clients = sets.New[string]()
	}
	d.clients.Insert(user)
	factor := busyTestFactor
	if d.waiting.Load() {
		factor = 1
	}
	object := control.Query{Resource: schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}.String(), Namespace: info.Namespace, Name: info.Name}
	d.total++
	d.byObject[object]++
	var found *loop
	switch {
	case info.Name != "" && d.byObject[object] > factor*maxRequestsPerObject:
		found = &loop{user, d.byObject[object], object}
	case d.total > factor*maxRequests:
		found = &loop{user, d.total, control.Query{User: user}}
	}
	if d.found = cmp.Or(d.found, found); found != nil && d.onLoop != nil {
		d.onLoop()
	}
	// Keep rejecting, or the loop would run again after each backoff.
	if d.found != nil && (found != nil || d.found.query == object || d.found.query.User == user) {
		return apierrors.NewServiceUnavailable("cptest has stopped a controller that never rests")
	}
	return nil
}

// isClient tells the users who have sent requests over a connection from the built-in components.
func (d *loopDetector) isClient(user string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.clients.Has(user)
}

// untilLoop returns a context that ends when a loop is found.
func (d *loopDetector) untilLoop() (context.Context, context.CancelFunc) {
	d.mu.Lock()
	defer d.mu.Unlock()
	ctx, cancel := context.WithCancel(context.Background())
	d.onLoop = cancel
	return ctx, cancel
}

// take returns the loop that was found, once.
func (d *loopDetector) take() *loop {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.found == nil || d.reported {
		return nil
	}
	d.reported = true
	return d.found
}

func (c *Cluster) describeLoop(l *loop) string {
	return fmt.Sprintf("a controller never rests: %s sent %d requests without a pause%s", term.Line(l.user), l.count, c.historyReport(l.query))
}
