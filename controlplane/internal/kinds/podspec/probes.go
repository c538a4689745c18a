package podspec

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/internal/stopsignal"
)

func forbidProbesAndHooks(f *check.Field, container *corev1.Container, detail string) {
	f.At("lifecycle").ForbidIf(container.Lifecycle != nil, detail)
	f.At("livenessProbe").ForbidIf(container.LivenessProbe != nil, detail)
	f.At("readinessProbe").ForbidIf(container.ReadinessProbe != nil, detail)
	f.At("startupProbe").ForbidIf(container.StartupProbe != nil, detail)
}

func (c *checker) validateProbesAndHooks(f *check.Field, container *corev1.Container) {
	if hooks := container.Lifecycle; hooks != nil {
		c.validateHook(f.At("lifecycle.postStart"), hooks.PostStart)
		c.validateHook(f.At("lifecycle.preStop"), hooks.PreStop)
		if hooks.StopSignal != nil {
			c.validateStopSignal(f.At("lifecycle.stopSignal"), *hooks.StopSignal)
		}
	}
	validateKillingProbe(f, "livenessProbe", container.LivenessProbe)
	validateKillingProbe(f, "startupProbe", container.StartupProbe)
	if probe := container.ReadinessProbe; probe != nil {
		validateProbe(f.At("readinessProbe"), probe)
		grace := probe.TerminationGracePeriodSeconds
		f.At("readinessProbe.terminationGracePeriodSeconds").InvalidIf(grace != nil, grace, "must not be set for readinessProbes")
	}
}

// validateKillingProbe checks a probe whose failure restarts the container.
func validateKillingProbe(container *check.Field, name string, probe *corev1.Probe) {
	if probe != nil {
		f := container.At(name)
		validateProbe(f, probe)
		f.At("successThreshold").InvalidIf(probe.SuccessThreshold != 1, probe.SuccessThreshold, "must be 1")
	}
}

func validateProbe(f *check.Field, probe *corev1.Probe) {
	one := validateAction(f, probe.Exec, probe.HTTPGet, probe.TCPSocket)
	if f := one.Member("grpc", probe.GRPC != nil); f != nil {
		f.At("port").Port(probe.GRPC.Port)
		check.NilOrOneOf(f.At("mode"), probe.GRPC.Mode, corev1.GRPCProbeModePlaintext, corev1.GRPCProbeModeTLS)
	}
	one.Done()
	check.NonNegative(f.At("initialDelaySeconds"), probe.InitialDelaySeconds)
	check.NonNegative(f.At("timeoutSeconds"), probe.TimeoutSeconds)
	check.NonNegative(f.At("periodSeconds"), probe.PeriodSeconds)
	check.NonNegative(f.At("successThreshold"), probe.SuccessThreshold)
	check.NonNegative(f.At("failureThreshold"), probe.FailureThreshold)
	check.NilOrPositive(f.At("terminationGracePeriodSeconds"), probe.TerminationGracePeriodSeconds)
}

func (c *checker) validateHook(f *check.Field, hook *corev1.LifecycleHandler) {
	if hook == nil {
		return
	}
	one := validateAction(f, hook.Exec, hook.HTTPGet, hook.TCPSocket)
	if f := one.Member("sleep", hook.Sleep != nil); f != nil {
		grace := ptr.Deref(c.spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
		if seconds := hook.Sleep.Seconds; seconds < 0 || seconds > grace {
			f.Invalid(seconds, fmt.Sprintf("must be non-negative and less than terminationGracePeriodSeconds (%d)", grace))
		}
	}
	one.Done()
}

// validateAction checks the handlers that probes and hooks share, and leaves the union open for their own.
func validateAction(f *check.Field, exec *corev1.ExecAction, get *corev1.HTTPGetAction, socket *corev1.TCPSocketAction) check.Union {
	one := check.Union{Field: f, Noun: "handler type"}
	if f := one.Member("exec", exec != nil); f != nil {
		f.At("command").RequireIf(len(exec.Command) == 0, "")
	}
	if f := one.Member("httpGet", get != nil); f != nil {
		f.At("port").PortOrName(get.Port)
		check.OneOf(f.At("scheme"), get.Scheme, corev1.URISchemeHTTP, corev1.URISchemeHTTPS)
		check.NilOrOneOf(f.At("protocol"), get.Protocol, corev1.HTTPProtocolHTTP1, corev1.HTTPProtocolHTTP2)
		if ptr.Deref(get.Protocol, "") == corev1.HTTPProtocolHTTP2 {
			f.At("protocol").InvalidIf(get.Scheme != corev1.URISchemeHTTP, *get.Protocol, "needs the scheme HTTP")
			f.At("host").InvalidIf(get.Host != "", get.Host, "may not be set with the protocol HTTP2")
		}
		for _, header := range get.HTTPHeaders {
			f.At("httpHeaders").Is(header.Name, validation.IsHTTPHeaderName)
		}
	}
	if f := one.Member("tcpSocket", socket != nil); f != nil {
		f.At("port").PortOrName(socket.Port)
	}
	return one
}

func (c *checker) validateStopSignal(f *check.Field, signal corev1.Signal) {
	switch {
	case c.spec.OS == nil:
		f.Forbidden("may not be set for containers with empty `spec.os.name`")
	case c.spec.OS.Name == corev1.Windows:
		check.OneOf(f, signal, corev1.SIGKILL, corev1.SIGTERM)
	default:
		check.OneOf(f, signal, stopsignal.Names()...)
	}
}
