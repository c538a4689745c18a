package cptest

import (
	"context"
	"errors"
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const (
	// staleFor is how long a restarted controller's watches wait in CrashStale.
	staleFor = 3 * time.Second
	// takeOverTime is longer than a default leader election needs to take over an abandoned lease.
	takeOverTime = 20 * time.Second
)

var errCrashed = errors.New("cptest has crashed this controller")

// crasher sits in a controller's transport. It counts the controller's writes, and stops it at one of them.
type crasher struct {
	cluster *Cluster
	at      int // 0 for never
	crash   Crash

	mu      sync.Mutex
	writes  int
	request string // the one that it crashed at
	// staleVersion is the resourceVersion from before that request. staleUntil is set by the first list that is answered from it.
	staleVersion string
	staleUntil   time.Time
}

// supervise runs the controller until the test ends, and once more after a crash.
func (c *crasher) supervise(t *testing.T, config *rest.Config, controller func(context.Context, *rest.Config) error) {
	for {
		ctx, stop := context.WithCancelCause(t.Context())
		own := rest.CopyConfig(config)
		own.Wrap(func(next http.RoundTripper) http.RoundTripper { return &crashTransport{c, next, ctx, stop} })
		err := controller(ctx, own)
		stop(nil)
		if !errors.Is(context.Cause(ctx), errCrashed) {
			if err != nil && t.Context().Err() == nil {
				t.Errorf("the controller has stopped: %v", err)
			}
			return
		}
	}
}

// crashTransport belongs to one run of the controller.
type crashTransport struct {
	*crasher
	next  http.RoundTripper
	alive context.Context
	stop  context.CancelCauseFunc
}

func (c *crashTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if errors.Is(context.Cause(c.alive), errCrashed) {
		return nil, errCrashed
	}
	if request.Method == http.MethodGet {
		return c.read(request)
	}
	if strings.HasPrefix(request.URL.Path, "/apis/coordination.k8s.io/") || strings.HasSuffix(request.URL.Path, "/events") ||
		strings.HasSuffix(path.Dir(request.URL.Path), "/events") || !c.count(request) {
		return c.next.RoundTrip(request)
	}
	c.cluster.bubble.busyUntil.Store(time.Now().Add(takeOverTime + staleFor).UnixNano())
	defer c.stop(errCrashed)
	if c.crash == CrashBefore {
		return nil, errCrashed
	}
	if c.crash == CrashStale {
		before, err := c.cluster.client.CoreV1().Namespaces().List(request.Context(), metav1.ListOptions{Limit: 1})
		if err != nil {
			return nil, err
		}
		c.mu.Lock()
		c.staleVersion = before.ResourceVersion
		c.mu.Unlock()
	}
	if response, err := c.next.RoundTrip(request); err == nil {
		_ = response.Body.Close()
	}
	return nil, errCrashed
}

// count reports whether this is the write to crash at.
func (c *crasher) count(request *http.Request) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.writes++; c.writes != c.at {
		return false
	}
	c.request = request.Method + " " + request.URL.Path
	return true
}

// read serves informers as a lagging API server would: their lists come from an older
// resourceVersion, and their watches start late. Other reads are live.
func (c *crashTransport) read(request *http.Request) (*http.Response, error) {
	query := request.URL.Query()
	isWatch := query.Get("watch") == "true"
	c.mu.Lock()
	if c.staleVersion != "" && c.staleUntil.IsZero() && (isWatch || query.Get("resourceVersion") == "0") {
		c.staleUntil = time.Now().Add(staleFor)
	}
	version, left := c.staleVersion, time.Until(c.staleUntil)
	c.mu.Unlock()
	if left <= 0 {
		return c.next.RoundTrip(request)
	}
	switch {
	case isWatch && query.Has("sendInitialEvents"):
		// The informer falls back to a list.
		return &http.Response{StatusCode: http.StatusBadRequest, Header: http.Header{}, Body: http.NoBody, Request: request}, nil
	case isWatch:
		select {
		case <-time.After(left):
		case <-request.Context().Done():
		}
	case query.Get("resourceVersion") == "0":
		query.Set("resourceVersion", version)
		query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchExact))
		request = request.Clone(request.Context())
		request.URL.RawQuery = query.Encode()
	}
	return c.next.RoundTrip(request)
}
