package readiness

import (
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/minicp-dev/minicp/internal/mode"
)

const (
	configHint   = "If a program would have written it: none runs in minicp. Start the cluster with --lenient, or create it with an ObjectBehavior."
	operatorHint = "No operator runs in minicp. An ObjectBehavior can stand in for it, or run the operator on this machine, with a --route for its webhooks."
)

// serverKind is whether the server is minicp, and if so its mode.
type serverKind struct {
	minicp bool
	mode.Mode
}

// serverKind takes a mode that RBAC hides for strict.
func (v *view) serverKind() (kind serverKind) {
	if known := v.client.server.Load(); known != nil {
		return *known
	}
	version, err := v.client.discovery.ServerVersionWithContext(v.ctx)
	if err != nil {
		return kind
	}
	if kind.minicp = strings.HasSuffix(version.GitVersion, "+minicp"); kind.minicp {
		if body, err := v.client.discovery.RESTClient().Get().AbsPath(mode.Path).DoRaw(v.ctx); err == nil {
			_ = json.Unmarshal(body, &kind.Mode)
		}
	}
	v.client.server.Store(&kind)
	return kind
}

// missingConfig adapts the diagnosis of a missing Secret or ConfigMap to minicp.
func (v *view) missingConfig(d Diagnosis) Diagnosis {
	if server := v.serverKind(); server.Lenient {
		return Diagnosis{State: Ready}
	} else if server.minicp {
		d.Hint = configHint
	}
	return d
}

// listConverted lists a resource that client-go has no Go type for. It returns nothing if the list cannot be read.
func listConverted[T any](v *view, q query) (objects []*T) {
	v.optionally(func() {
		for _, raw := range list[*unstructured.Unstructured](v, q) {
			if obj := new(T); runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, obj) == nil {
				objects = append(objects, obj)
			}
		}
	})
	return objects
}
