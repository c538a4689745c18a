package apiserver

import (
	"net"
	"net/http"
	"strings"
	"sync"

	"k8s.io/apiserver/pkg/server/flagz"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/switches"
)

// serveFlagz builds the library's handler on first use.
func (s *Server) serveFlagz() {
	if !features.Enabled(features.ComponentFlagz) {
		return
	}
	handler := sync.OnceValue(func() http.Handler {
		mux := http.NewServeMux()
		flagz.Install(mux, "apiserver", flagsOf(s.options))
		return mux
	})
	s.Handle(flagz.DefaultFlagzPath, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler().ServeHTTP(w, r) }))
}

// flags are a server's settings, under the names of kube-apiserver's flags.
type flags map[string]string

func (f flags) GetFlagz() map[string]string { return f }

func flagsOf(options Options) flags {
	switched := switches.Map{}
	for gate := range features.Gates() {
		if on := features.Enabled(gate); on != gate.In(features.Version()).Default() {
			switched[gate.String()] = on
		}
	}
	authorization := "[Node,RBAC]"
	if options.AllowAll {
		authorization = "[AlwaysAllow]"
	}
	_, port, _ := net.SplitHostPort(options.Address)
	return flags{
		"authorization-mode":        authorization,
		"disable-admission-plugins": "[" + strings.Join(options.DisabledAdmission, ",") + "]",
		"emulated-version":          "[" + features.Version().String() + "]",
		"feature-gates":             switched.String(),
		"runtime-config":            new(switches.Map(options.RuntimeConfig)).String(),
		"secure-port":               port,
		"service-account-issuer":    "[" + options.TokenIssuer + "]",
		"service-cluster-ip-range":  options.ServiceRange.String(),
	}
}
