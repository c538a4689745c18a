package admit

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"

	"github.com/minicp-dev/minicp/controlplane/internal/route"
)

// warnOfSimulatedWebhooks turns a simulated webhook's audit annotation into a warning for the client.
// The webhook itself cannot send that warning, because a review does not tell it its name.
type warnOfSimulatedWebhooks struct {
	admission.Attributes
	ctx context.Context
}

func (a warnOfSimulatedWebhooks) AddAnnotation(key, value string) error {
	if webhook, ok := strings.CutSuffix(key, "/"+route.SimulatedAnnotation); ok {
		warning.AddWarning(a.ctx, "", fmt.Sprintf("webhook %q did not run: its pods are simulated, and minicp is lenient, so the request was admitted unchanged", webhook))
	}
	return a.Attributes.AddAnnotation(key, value)
}
