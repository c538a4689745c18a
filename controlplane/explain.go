package controlplane

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/scheduler/explain"
)

// maxExplainBody is the API server's own limit for an object.
const maxExplainBody = 3 << 20

// Explain says why a pod is where it is, or why it has no node.
func (c *Cluster) Explain(ctx context.Context, namespace, name string) (*explain.Pod, error) {
	if c.scheduler == nil {
		return nil, noScheduler()
	}
	return c.scheduler.Explain(ctx, namespace, name)
}

// ExplainNew says what would become of a pod, after admission, and changes nothing.
func (c *Cluster) ExplainNew(ctx context.Context, pod *corev1.Pod) (*explain.Pod, error) {
	config := c.RESTConfig()
	connections, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	defer connections.CloseIdleConnections()
	client, err := kubernetes.NewForConfigAndClient(config, connections)
	if err != nil {
		return nil, err
	}
	return explain.ForNew(ctx, client, pod)
}

func noScheduler() error {
	return apierrors.NewServiceUnavailable("the cluster runs without its scheduler, which is what explains pods")
}

// serveExplanations is a non-resource URL, so that no role for pods grants it: an
// explanation names pods of other namespaces.
func (c *Cluster) serveExplanations() {
	mux := http.NewServeMux()
	serve := func(pattern string, answer func(*http.Request) (*explain.Pod, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			r.Body = http.MaxBytesReader(w, r.Body, maxExplainBody)
			explanation, err := answer(r)
			if err != nil {
				status := responsewriters.ErrorToAPIStatus(err)
				responsewriters.WriteRawJSON(int(status.Code), status, w)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(explanation) // fails only if the client has left
		})
	}
	serve("GET "+explain.Path+"namespaces/{namespace}/pods/{name}", func(r *http.Request) (*explain.Pod, error) {
		return c.Explain(r.Context(), r.PathValue("namespace"), r.PathValue("name"))
	})
	serve("POST "+explain.Path+"namespaces/{namespace}/pods", func(r *http.Request) (*explain.Pod, error) {
		if c.scheduler == nil {
			return nil, noScheduler()
		}
		var pod corev1.Pod
		if err := json.NewDecoder(r.Body).Decode(&pod); err != nil {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("the body is not a pod in JSON: %v", err))
		}
		pod.Namespace = r.PathValue("namespace")
		return c.scheduler.ExplainNew(r.Context(), &pod)
	})
	c.server.Handle(explain.Path, mux)
}
