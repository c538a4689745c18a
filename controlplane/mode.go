package controlplane

import (
	"net/http"

	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"

	"github.com/minicp-dev/minicp/internal/mode"
)

func (c *Cluster) serveMode() {
	c.server.Handle(mode.Path, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		responsewriters.WriteRawJSON(http.StatusOK, mode.Mode{Lenient: c.config.Lenient}, w)
	}))
}
