package apiserver

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/endpoints/responsewriter"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/admit"
	"github.com/minicp-dev/minicp/controlplane/internal/inmemory"
	"github.com/minicp-dev/minicp/internal/requestcount"
)

// serveRequestCounts serves requestcount.Path.
func (s *Server) serveRequestCounts() {
	s.Handle(requestcount.Path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			http.Error(w, "start a recording with POST", http.StatusMethodNotAllowed)
			return
		}
		responsewriters.WriteRawJSON(http.StatusCreated, s.requests.Start(), w)
	}))
	s.Handle(requestcount.Path+"/", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// No recording has the ID 0.
		id, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, requestcount.Path+"/"))
		counts, found := s.requests.Counts(id)
		if !found {
			http.Error(w, "there is no such recording", http.StatusNotFound)
			return
		}
		if r.Method == http.MethodDelete {
			s.requests.Stop(id)
		}
		responsewriters.WriteRawJSON(http.StatusOK, counts, w)
	}))
}

func describeRequest(client requestcount.Client, info *request.RequestInfo) requestcount.Request {
	resource := info.Resource
	if info.APIGroup != "" {
		resource += "." + info.APIGroup
	}
	return requestcount.Request{Client: client, Verb: info.Verb, Resource: resource, Subresource: info.Subresource, Namespace: info.Namespace, ObjectName: info.Name}
}

// builtInClient names a controller after its service account, and any other component after its field manager.
func builtInClient(who user.Info, manager string) requestcount.Client {
	if account, ok := strings.CutPrefix(who.GetName(), serviceaccount.ServiceAccountUsernamePrefix+"kube-system:"); ok {
		return requestcount.Client{Name: account}
	}
	return requestcount.Client{Name: manager}
}

// countDirect counts a request that took the direct path.
func (s *Server) countDirect(who user.Info, manager string, info *request.RequestInfo, err error) {
	if s.requests.On() {
		counted := describeRequest(builtInClient(who, manager), info)
		counted.Failed = err != nil
		s.requests.Add(counted)
	}
}

// countRequests counts the requests for resources while a recording runs.
func (s *Server) countRequests(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, _ := request.RequestInfoFrom(r.Context())
		who, _ := request.UserFrom(r.Context())
		if !s.requests.On() || info == nil || who == nil || !info.IsResourceRequest {
			next.ServeHTTP(w, r)
			return
		}
		program, _, _ := strings.Cut(r.UserAgent(), "/")
		client := requestcount.Client{Name: fmt.Sprintf("%.100s", cmp.Or(program, "unknown")), User: who.GetName()}
		if _, builtIn := inmemory.UserFrom(r.Context()); builtIn {
			client = builtInClient(who, program)
		}
		counted := &countedResponse{ResponseWriter: w, counter: &s.requests, request: describeRequest(client, info)}
		next.ServeHTTP(responsewriter.WrapForHTTP1Or2(counted), r.WithContext(context.WithValue(r.Context(), countedKey{}, counted)))
	})
}

type countedKey struct{}

// countedResponse counts its request when the answer begins, so that an open watch counts too.
type countedResponse struct {
	http.ResponseWriter
	counter *requestcount.Counter
	request requestcount.Request
	// admittedName is atomic because a create that has timed out goes on in another goroutine.
	admittedName atomic.Pointer[string]
	counted      bool
}

func (c *countedResponse) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *countedResponse) count(status int) {
	if !c.counted {
		c.counted = true
		c.request.ObjectName = cmp.Or(c.request.ObjectName, ptr.Deref(c.admittedName.Load(), ""))
		c.request.Failed = status >= http.StatusBadRequest
		c.counter.Add(c.request)
	}
}

func (c *countedResponse) WriteHeader(status int) {
	c.count(status)
	c.ResponseWriter.WriteHeader(status)
}

func (c *countedResponse) Write(data []byte) (int, error) {
	c.count(http.StatusOK)
	return c.ResponseWriter.Write(data)
}

// namingAdmission tells a counted create the name of its object, which its URL does not have.
type namingAdmission struct{ *admit.Chain }

func (n namingAdmission) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	if a.GetOperation() == admission.Create {
		if counted, ok := ctx.Value(countedKey{}).(*countedResponse); ok {
			counted.admittedName.Store(new(a.GetName()))
		}
	}
	return n.Chain.Validate(ctx, a, o)
}
