package history

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/endpoints/responsewriter"

	"github.com/minicp-dev/minicp/controlplane/internal/inmemory"
)

// storedKey holds a flag that RecordStored sets.
type storedKey struct{}

// Filter records the authorized writes that store nothing. It must run outside the fault injector, to see injected failures.
func (r *Recorder) Filter(next http.Handler, now func() time.Time) http.Handler {
	if r == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		info, _ := request.RequestInfoFrom(req.Context())
		if !info.IsResourceRequest || !isWrite(info.Verb) {
			next.ServeHTTP(w, req)
			return
		}
		who, _ := request.UserFrom(req.Context())
		stored, response := &atomic.Bool{}, &statusWriter{ResponseWriter: w}
		next.ServeHTTP(responsewriter.WrapForHTTP1Or2(response), req.WithContext(context.WithValue(req.Context(), storedKey{}, stored)))
		switch {
		case req.URL.Query().Has("dryRun"):
		case response.code >= http.StatusBadRequest:
			r.RecordRequest(req.Context(), now(), who, info, response.code)
		case !stored.Load() && (info.Verb == "update" || info.Verb == "patch"):
			r.RecordRequest(req.Context(), now(), who, info, 0)
		}
	})
}

func isWrite(verb string) bool {
	return verb != "get" && verb != "list" && verb != "watch" && verb != "proxy"
}

type statusWriter struct {
	http.ResponseWriter
	code int
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *statusWriter) WriteHeader(code int) {
	w.code = code
	w.ResponseWriter.WriteHeader(code)
}

// Authorizer records the requests that next denies, and the permissions that each user asks for.
func (r *Recorder) Authorizer(next authorizer.AuthorizerFunc, now func() time.Time) authorizer.AuthorizerFunc {
	if r == nil {
		return next
	}
	return func(ctx context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		decision, reason, err := next(ctx, a)
		if _, builtIn := inmemory.UserFrom(ctx); a.GetUser() == nil || !a.IsResourceRequest() {
			return decision, reason, err
		} else if !builtIn {
			r.recordAccess(a)
		}
		if decision != authorizer.DecisionAllow {
			r.RecordRequest(ctx, now(), a.GetUser(), &request.RequestInfo{
				Verb: a.GetVerb(), APIGroup: a.GetAPIGroup(), Resource: a.GetResource(), Subresource: a.GetSubresource(), Namespace: a.GetNamespace(), Name: a.GetName(),
			}, http.StatusForbidden)
		}
		return decision, reason, err
	}
}
