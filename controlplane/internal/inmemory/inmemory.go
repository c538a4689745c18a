// Package inmemory lets built-in components call the API server's handler without a
// connection, under identities that no request from outside can take.
package inmemory

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/internal/cause"
	"github.com/minicp-dev/minicp/internal/health"
)

// Identity is the user and field manager of a built-in component.
type Identity struct {
	User user.Info
	// Manager is the name that its writes have in managedFields.
	Manager string
	// PerObject, if set, gives the user for a request about one object, as each node has its own. It may return nil.
	PerObject func(metav1.Object) user.Info
}

// UserFor returns the user for a request about obj.
func (i Identity) UserFor(obj metav1.Object) user.Info {
	if i.PerObject != nil {
		if who := i.PerObject(obj); who != nil {
			return who
		}
	}
	return i.User
}

type senderKey struct{}

// SendAs has an in-memory client send its requests as another user than its own.
func SendAs(ctx context.Context, who user.Info) context.Context {
	return context.WithValue(ctx, senderKey{}, who)
}

type userKey struct{}

// WithUser marks a context as that of a built-in component's request.
func WithUser(ctx context.Context, who user.Info) context.Context {
	return context.WithValue(ctx, userKey{}, who)
}

// UserFrom returns the built-in component that makes the request, if one does.
func UserFrom(ctx context.Context) (user.Info, bool) {
	who, ok := ctx.Value(userKey{}).(user.Info)
	return who, ok
}

// Server hands requests to a handler. The zero value rejects them until Serve.
type Server struct {
	mu      sync.RWMutex
	handler http.Handler
	ctx     context.Context
	cancel  context.CancelFunc
	calls   sync.WaitGroup
}

// Serve starts to take requests.
func (s *Server) Serve(handler http.Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = handler
	s.ctx, s.cancel = context.WithCancel(context.Background())
}

// Close cancels the requests under way and waits for them.
func (s *Server) Close() {
	s.mu.Lock()
	if s.handler != nil {
		s.handler = nil
		s.cancel()
	}
	s.mu.Unlock()
	s.calls.Wait()
}

// Config returns a client configuration whose requests come to the server.
func (s *Server) Config(identity Identity) *rest.Config {
	return &rest.Config{Host: "http://minicp.invalid", QPS: -1, UserAgent: identity.Manager, DisableCompression: true,
		WarningHandler: rest.NoWarnings{}, Transport: transport{s, identity.User}}
}

type transport struct {
	server *Server
	user   user.Info
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	defer health.Pause(request.Context())()
	s := t.server
	s.mu.RLock()
	handler, base := s.handler, s.ctx
	if handler != nil {
		s.calls.Add(1)
	}
	s.mu.RUnlock()
	if handler == nil {
		return nil, errors.New("the API server is not running")
	}

	if who, ok := request.Context().Value(senderKey{}).(user.Info); ok {
		t.user = who
	}
	// Drop the caller's context values: it may itself be serving a request.
	ctx, cancel := context.WithCancel(cause.NewContext(WithUser(base, t.user), cause.From(request.Context())))
	unlink := context.AfterFunc(request.Context(), cancel)
	inner := request.Clone(ctx)
	inner.RequestURI, inner.RemoteAddr = request.URL.RequestURI(), "127.0.0.1:0"
	if inner.Body == nil {
		inner.Body = http.NoBody
	}
	r := &reply{header: http.Header{}, started: make(chan struct{}), ctx: ctx, cancel: cancel}
	r.more.L = &r.mu
	go func() {
		defer s.calls.Done()
		defer cancel()
		defer unlink()
		defer func() { r.finish(recover()) }()
		handler.ServeHTTP(r, inner)
	}()
	<-r.started
	if r.sent == nil {
		return nil, r.end
	}
	return &http.Response{
		StatusCode: r.status, Status: http.StatusText(r.status), Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: r.sent, Body: r, ContentLength: -1, Request: request,
	}, nil
}

// reply is the handler's response writer and the client's response body.
type reply struct {
	header, sent http.Header
	status       int
	started      chan struct{}
	ctx          context.Context
	cancel       context.CancelFunc

	mu   sync.Mutex
	more sync.Cond
	body bytes.Buffer
	end  error
}

func (r *reply) Header() http.Header { return r.header }

func (r *reply) WriteHeader(status int) {
	if r.sent == nil {
		r.status, r.sent = status, r.header.Clone()
		close(r.started)
	}
}

func (r *reply) Flush() { r.WriteHeader(http.StatusOK) }

// CloseNotify is here because the server's wrappers pass Flush on only together with it.
func (r *reply) CloseNotify() <-chan bool {
	closed := make(chan bool, 1)
	context.AfterFunc(r.ctx, func() { closed <- true })
	return closed
}

func (r *reply) Write(data []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.more.Signal()
	return r.body.Write(data)
}

func (r *reply) finish(panicked any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.more.Signal()
	if panicked == nil {
		r.end = io.EOF
		r.WriteHeader(http.StatusOK)
		return
	}
	r.end = fmt.Errorf("the API server broke off its reply: %v", panicked)
	if r.sent == nil {
		close(r.started)
	}
}

func (r *reply) Read(into []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.body.Len() == 0 && r.end == nil {
		r.more.Wait()
	}
	if r.body.Len() == 0 {
		return 0, r.end
	}
	return r.body.Read(into)
}

func (r *reply) Close() error {
	r.cancel()
	return nil
}
