package apiserver

import (
	"net/http"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// ignoreLimitAtVersionZero returns a list at resourceVersion=0 in one page, as Kubernetes' watch cache does.
func (s *Server) ignoreLimitAtVersionZero(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if info, _ := request.RequestInfoFrom(r.Context()); info != nil && info.Verb == "list" {
			_, local := s.discovery.local(schema.GroupVersion{Group: info.APIGroup, Version: info.APIVersion})
			// Kubernetes has no watch cache for events.
			if query := r.URL.Query(); local && info.Resource != "events" && query.Get("resourceVersion") == "0" && query.Get("continue") == "" {
				query.Del("limit")
				r = r.Clone(r.Context())
				r.URL.RawQuery = query.Encode()
			}
		}
		next.ServeHTTP(w, r)
	})
}
