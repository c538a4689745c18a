package apiserver

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apiserver/pkg/endpoints/request"
)

func TestRequestsPastALimitGet429(t *testing.T) {
	body := strings.Repeat("a", 2<<20)
	for name, test := range map[string]struct {
		method, path, body string
		served             int
	}{
		"small writes": {http.MethodPost, "/api", "{}", maxRequests},
		"large writes": {http.MethodPost, "/api", body, maxRunningBytes / len(body)},
		"reads":        {http.MethodGet, "/api", "", maxRunningReads},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				limits := newInFlight(func(*http.Request, *request.RequestInfo) bool { return false })
				handler := limits.count(limits.queue(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) })))
				// The second round shows that the first has given everything back.
				for range 2 {
					var (
						clients sync.WaitGroup
						mu      sync.Mutex
						codes   = map[int]int{}
					)
					send := func(method, path, body string) {
						w := httptest.NewRecorder()
						handler.ServeHTTP(w, httptest.NewRequest(method, path, strings.NewReader(body)))
						mu.Lock()
						defer mu.Unlock()
						codes[w.Code]++
					}
					for range test.served + 3 {
						clients.Go(func() { send(test.method, test.path, test.body) })
					}
					synctest.Wait()
					send(http.MethodGet, "/readyz", "")
					clients.Wait()
					if diff := cmp.Diff(map[int]int{http.StatusOK: test.served + 1, http.StatusTooManyRequests: 3}, codes); diff != "" {
						t.Errorf("status codes (-want +got):\n%s", diff)
					}
				}
			})
		})
	}
}

// stalledClient blocks a write until its deadline is set.
type stalledClient struct {
	http.ResponseWriter
	deadline chan struct{}
}

func (c stalledClient) Write([]byte) (int, error) {
	select {
	case <-c.deadline:
		return 0, errors.New("timeout")
	case <-time.After(time.Hour):
		return 1, nil
	}
}

func (c stalledClient) SetWriteDeadline(time.Time) error {
	close(c.deadline)
	return nil
}

func TestStalledResponsesPastTheLimitAreClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			s       stalls
			closed  atomic.Int32
			clients sync.WaitGroup
		)
		handler := s.track(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if _, err := w.Write([]byte{0}); err != nil {
				closed.Add(1)
			}
		}))
		for _, step := range []struct{ more, closed int32 }{{maxStalled, 0}, {5, 5}} {
			for range step.more {
				clients.Go(func() {
					handler.ServeHTTP(stalledClient{httptest.NewRecorder(), make(chan struct{})}, httptest.NewRequest(http.MethodGet, "/", nil))
				})
			}
			time.Sleep(3 * stallSweep)
			if closed.Load() != step.closed || s.armed.Load() {
				t.Errorf("%d were closed, want %d; the timer is set: %t", closed.Load(), step.closed, s.armed.Load())
			}
		}
		clients.Wait()
	})
}
