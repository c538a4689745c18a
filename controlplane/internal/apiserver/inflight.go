package apiserver

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/minicp-dev/minicp/controlplane/internal/inmemory"
	"github.com/minicp-dev/minicp/controlplane/internal/process"
	"github.com/minicp-dev/minicp/internal/yamllimit"
)

const (
	// Past these, a request gets 429 at once.
	maxRequests    = 2000
	maxLongRunning = 20_000
	maxBodyBytes   = 128 << 20
	// Past these it waits for up to maxQueueTime. Decoding takes many times a body's size.
	maxRunningReads = 400
	maxRunningBytes = 16 << 20
	maxQueueTime    = 10 * time.Second
	// Bodies below smallBody are bounded by their number alone.
	smallBody = 16 << 10
)

// inFlight bounds the memory that requests from outside take. The library's
// filter would exempt the administrator, who makes most of them here.
type inFlight struct {
	isLongRunning                request.LongRunningRequestCheck
	requests, longRunning, bytes *semaphore.Weighted
	runningReads, runningBytes   *semaphore.Weighted
}

func newInFlight(isLongRunning request.LongRunningRequestCheck) *inFlight {
	return &inFlight{
		isLongRunning: isLongRunning,
		requests:      semaphore.NewWeighted(maxRequests), longRunning: semaphore.NewWeighted(maxLongRunning), bytes: semaphore.NewWeighted(maxBodyBytes),
		runningReads: semaphore.NewWeighted(maxRunningReads), runningBytes: semaphore.NewWeighted(maxRunningBytes),
	}
}

// exempt tells whether a request is a health check or comes from a built-in component.
func exempt(r *http.Request) bool {
	_, builtIn := inmemory.UserFrom(r.Context())
	return builtIn || r.Method == http.MethodGet && (r.URL.Path == "/readyz" || r.URL.Path == "/livez" || r.URL.Path == "/healthz")
}

func (f *inFlight) runsLong(r *http.Request) bool {
	info, found := request.RequestInfoFrom(r.Context())
	return found && f.isLongRunning(r, info)
}

func reject(w http.ResponseWriter, r *http.Request, err error) {
	responsewriters.ErrorNegotiated(err, codecs(), schema.GroupVersion{Version: "v1"}, w, r)
}

func tooMany(format string, values ...any) error {
	return apierrors.NewTooManyRequests("Too many requests, please try again later: "+fmt.Sprintf(format, values...), 1)
}

// count bounds the number of requests, those that an injected fault delays included.
func (f *inFlight) count(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !exempt(r) {
			pool, limit, what := f.requests, maxRequests, "requests"
			if f.runsLong(r) {
				pool, limit, what = f.longRunning, maxLongRunning, "watches"
			}
			if !pool.TryAcquire(1) {
				reject(w, r, tooMany("%d %s are in flight", limit, what))
				return
			}
			defer pool.Release(1)
		}
		next.ServeHTTP(w, r)
	})
}

// queue bounds the work that runs at once, and what YAML aliases expand to.
func (f *inFlight) queue(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isYAML := strings.Contains(strings.ToLower(r.Header.Get("Content-Type")), "yaml")
		var err error
		switch {
		case exempt(r) || f.runsLong(r):
			next.ServeHTTP(w, r)
		case r.Method == http.MethodGet:
			err = withSemaphore(r.Context(), f.runningReads, 1, func() error {
				next.ServeHTTP(w, r)
				return nil
			})
		case isYAML || r.ContentLength < 0 || r.ContentLength >= smallBody:
			err = f.serveBody(next, w, r, isYAML)
		default:
			next.ServeHTTP(w, r)
		}
		if err != nil {
			reject(w, r, err)
		}
	})
}

func withSemaphore(ctx context.Context, pool *semaphore.Weighted, weight int64, run func() error) error {
	if !pool.TryAcquire(weight) {
		ctx, cancel := context.WithTimeout(ctx, maxQueueTime)
		defer cancel()
		if pool.Acquire(ctx, weight) != nil {
			return tooMany("this one has waited %s for its turn", maxQueueTime)
		}
	}
	defer pool.Release(weight)
	return run()
}

// serveBody reads the body before the request waits: unread, it would block the other streams of its HTTP/2 connection.
func (f *inFlight) serveBody(next http.Handler, w http.ResponseWriter, r *http.Request, isYAML bool) error {
	body := &meteredReader{Reader: io.LimitReader(r.Body, process.MaxRequestBytes+1), pool: f.bytes}
	defer func() { f.bytes.Release(body.held) }()
	data, err := io.ReadAll(body)
	if apierrors.IsTooManyRequests(err) {
		return err
	} else if err != nil {
		return apierrors.NewBadRequest("reading the request's body: " + err.Error())
	}
	// Bytes past the limit stay unread. The handler rejects them, or the proxy forwards them.
	r = r.WithContext(r.Context())
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(data), r.Body), r.Body}
	weight := int64(len(data))
	if isYAML && bytes.ContainsRune(data, '*') && bytes.ContainsRune(data, '&') && !json.Valid(data) {
		// It may have aliases.
		weight = process.MaxRequestBytes
	}
	return withSemaphore(r.Context(), f.runningBytes, weight, func() error {
		if isYAML && len(data) <= process.MaxRequestBytes {
			if err := yamllimit.Check(data, process.MaxRequestBytes); errors.Is(err, yamllimit.ErrTooLarge) {
				return apierrors.NewRequestEntityTooLargeError(err.Error())
			} else if err != nil {
				return apierrors.NewBadRequest("error decoding YAML: " + err.Error())
			}
		}
		next.ServeHTTP(w, r)
		return nil
	})
}

// meteredReader acquires from the pool as bytes arrive, so that a slow upload holds only what it has sent.
type meteredReader struct {
	io.Reader
	pool *semaphore.Weighted
	held int64
}

func (m *meteredReader) Read(into []byte) (int, error) {
	n, err := m.Reader.Read(into)
	if !m.pool.TryAcquire(int64(n)) {
		return 0, tooMany("%d MiB of request bodies are in flight", maxBodyBytes>>20)
	}
	m.held += int64(n)
	return n, err
}
