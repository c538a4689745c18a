package faults

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/controlplane/internal/process"
	"github.com/minicp-dev/minicp/controlplane/internal/storage/watchfault"
)

// Filter injects faults into authorized requests. The API server's loopback requests are exempt, because no client
// could make sense of their failure.
func (in *Injector) Filter(next http.Handler, codecs runtime.NegotiatedSerializer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, _ := request.RequestInfoFrom(r.Context())
		who, _ := request.UserFrom(r.Context())
		if !info.IsResourceRequest || who.GetName() == user.APIServerUser || info.Verb != "watch" && len(in.All()) == 0 {
			next.ServeHTTP(w, r)
			return
		}
		attributes := requestOf(who, info)
		if attributes.Verb == "create" && attributes.Name == "" {
			attributes.Name = nameInBody(r, codecs)
		}
		switch fault := in.injectRequest(r, attributes); {
		case fault.Status != 0:
			responsewriters.ErrorNegotiated(failure(fault.Status, attributes), codecs, schema.GroupVersion{Version: "v1"}, w, r)
		case fault.LoseReply:
			if attributes.Verb != "watch" {
				next.ServeHTTP(discardWriter{http.Header{}}, r)
			}
			panic(http.ErrAbortHandler)
		case attributes.Verb == "watch":
			open := in.open(attributes)
			defer in.closed(open)
			next.ServeHTTP(w, r.WithContext(watchfault.NewContext(r.Context(), open)))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// injectRequest sleeps for the latency of each matching fault, and returns the first one that fails the request.
func (in *Injector) injectRequest(r *http.Request, attributes Request) control.FaultSpec {
	for _, injection := range in.All() {
		fault := injection.fault
		if affectsWatches(fault) || !injection.tryFire(attributes) {
			continue
		}
		if fault.Latency > 0 {
			select {
			case <-time.After(fault.Latency):
			case <-r.Context().Done():
			}
		}
		if fault.Status != 0 || fault.LoseReply {
			return fault
		}
	}
	return control.FaultSpec{}
}

// nameInBody returns the name of the object in a create request. It returns "" for an unreadable body, and leaves that
// error to the handler.
func nameInBody(r *http.Request, codecs runtime.NegotiatedSerializer) string {
	body, _ := io.ReadAll(io.LimitReader(r.Body, process.MaxRequestBytes+1))
	r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.Body))
	if info, ok := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), r.Header.Get("Content-Type")); ok && !info.EncodesAsText {
		obj, _ := runtime.Decode(info.Serializer, body)
		name, _ := meta.NewAccessor().Name(obj)
		return name
	}
	var obj metav1.PartialObjectMetadata
	_ = yaml.Unmarshal(body, &obj)
	return obj.Name
}

// failure returns the injected error. It has no Retry-After, because client-go would then retry, and the code under
// test would never see it.
func failure(status int, attributes Request) error {
	const message = "injected fault"
	switch status {
	case http.StatusConflict:
		return apierrors.NewConflict(attributes.Resource, attributes.Name, errors.New(message))
	case http.StatusInternalServerError:
		return apierrors.NewInternalError(errors.New(message))
	}
	err := apierrors.NewGenericServerResponse(status, attributes.Verb, attributes.Resource, attributes.Name, message, 0, false)
	err.ErrStatus.Message = message + ": " + err.ErrStatus.Message
	return err
}

// discardWriter is a ResponseWriter that drops the response.
type discardWriter struct{ header http.Header }

func (u discardWriter) Header() http.Header { return u.header }

func (discardWriter) Write(data []byte) (int, error) { return len(data), nil }

func (discardWriter) WriteHeader(int) {}

// openWatch implements watchfault.Faults. The injector's lock guards delays.
type openWatch struct {
	injector *Injector
	request  Request
	end      chan error
	delays   []*Injection
}

func (in *Injector) open(attributes Request) *openWatch {
	w := &openWatch{injector: in, request: attributes, end: make(chan error, 1)}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.watches = append(in.watches, w)
	for _, injection := range in.All() {
		w.injectWatch(injection)
	}
	return w
}

func (in *Injector) closed(w *openWatch) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.watches = slices.DeleteFunc(in.watches, func(other *openWatch) bool { return other == w })
}

func (w *openWatch) injectWatch(injection *Injection) {
	if !affectsWatches(injection.fault) || len(w.end) > 0 || !injection.tryFire(w.request) {
		return
	}
	switch {
	case injection.fault.CloseWatch:
		w.end <- nil
	case injection.fault.ExpireWatch:
		w.end <- apierrors.NewResourceExpired("injected fault: too old resource version")
	default:
		w.delays = append(w.delays, injection)
	}
}

func (w *openWatch) End() <-chan error { return w.end }

func (w *openWatch) Delay() (delay time.Duration) {
	w.injector.mu.Lock()
	defer w.injector.mu.Unlock()
	for _, injection := range w.delays {
		if slices.Contains(w.injector.All(), injection) {
			delay += injection.fault.WatchDelay
		}
	}
	return delay
}
