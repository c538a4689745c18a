package containers

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podnet"
	"github.com/minicp-dev/minicp/internal/saturate"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/kubeletsim/internal/life"
	"github.com/minicp-dev/minicp/kubeletsim/internal/shell"
	"github.com/minicp-dev/minicp/kubeletsim/internal/thread"
)

// maxCheckOutput bounds what a probe's event shows of its output.
const maxCheckOutput = 1024

// startCheck runs a probe or a hook on a thread of its own, unless it has been started already.
func (r *run) startCheck(task life.Task) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.checking[task.Check].Equal(task.Due) || r.ctx.Err() != nil {
		return
	}
	r.checking[task.Check] = task.Due
	ctx, t := thread.New(r.ctx, r.Env.Activity)
	r.spawn(func() {
		defer t.End()
		result := life.Result{Due: task.Due}
		err := r.check(ctx, task.Check)
		lack, assumed := errors.AsType[*shell.Lack](err)
		if result.At = r.Env.Clock.Now(); err != nil && !assumed {
			result.Failure = cmp.Or(strings.ToValidUTF8(err.Error(), ""), " ")
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.ctx.Err() != nil {
			return
		} else if assumed {
			r.state.AssumedChecks |= task.Check
			r.noteOnce(assumptionNote(behavior.Assumption{Check: task.Check, Missing: lack.What}))
		}
		// The kubelet may be reading the old map.
		results := map[behavior.Check]life.Result{}
		maps.Copy(results, r.state.Results)
		results[task.Check], r.state.Results = result, results
		r.kubelets.Sync(kube.KeyOf(r.pod))
	})
}

// check returns why a probe or a hook fails, or a *shell.Lack if that cannot be known.
func (r *run) check(ctx context.Context, check behavior.Check) error {
	var (
		hooks   = ptr.Deref(r.spec.Lifecycle, corev1.Lifecycle{})
		hook    = map[behavior.Check]*corev1.LifecycleHandler{behavior.PostStartHook: hooks.PostStart, behavior.PreStopHook: hooks.PreStop}[check]
		probe   = map[behavior.Check]*corev1.Probe{behavior.StartupProbe: r.spec.StartupProbe, behavior.ReadinessProbe: r.spec.ReadinessProbe, behavior.LivenessProbe: r.spec.LivenessProbe}[check]
		timeout time.Duration
	)
	if hook != nil {
		probe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: hook.Exec, HTTPGet: hook.HTTPGet}}
	} else if probe.Exec == nil || features.Enabled(features.ExecProbeTimeout) {
		timeout = saturate.Seconds(max(probe.TimeoutSeconds, 1))
	}
	limited, cancel := r.system.WithTimeout(ctx, timeout)
	defer cancel()
	if probe.Exec != nil {
		args := probe.Exec.Command
		if hook == nil {
			args = r.expand(args...)
		} else {
			// What a hook leaves running goes on.
			limited = ctx
		}
		return r.execCheck(limited, args, timeout)
	}
	var err error
	thread.From(ctx).Await(timeout+time.Second, func() { err = r.networkCheck(thread.Detach(limited), probe.ProbeHandler, hook != nil) })
	if errors.Is(err, podnet.ErrNoProgram) || errors.Is(err, podnet.ErrOutside) {
		return &shell.Lack{What: "a program that answers it"}
	}
	return err
}

func (r *run) execCheck(ctx context.Context, args []string, timeout time.Duration) error {
	out := &output{now: r.Env.Clock.Now}
	switch result := r.system.Run(ctx, shell.Process{Args: args, Env: r.env, Stdout: out.writer(false), Stderr: out.writer(true), Assume: true}); {
	case result.Lack != nil:
		return result.Lack
	case ctx.Err() != nil:
		return fmt.Errorf("command timed out: %q timed out after %s", strings.Join(args, " "), timeout)
	case result.Code != 0:
		return errors.New(out.tail(maxCheckOutput))
	}
	return nil
}

func (r *run) target(host string, port intstr.IntOrString) string {
	return net.JoinHostPort(cmp.Or(host, r.pod.Status.PodIP), strconv.Itoa(int(behavior.PortNumber(r.spec, port))))
}

func (r *run) networkCheck(ctx context.Context, handler corev1.ProbeHandler, anyStatus bool) error {
	switch {
	case handler.HTTPGet != nil:
		return r.httpCheck(ctx, handler.HTTPGet, anyStatus)
	case handler.GRPC != nil:
		return r.grpcCheck(ctx, handler.GRPC)
	}
	conn, err := r.host.Dial(ctx, "tcp", r.target(handler.TCPSocket.Host, handler.TCPSocket.Port))
	if err != nil {
		return err
	}
	return conn.Close()
}

func (r *run) httpCheck(ctx context.Context, get *corev1.HTTPGetAction, anyStatus bool) error {
	address := strings.ToLower(string(get.Scheme)) + "://" + r.target(get.Host, get.Port) + "/" + strings.TrimPrefix(get.Path, "/")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	request.Header = http.Header{"User-Agent": {"kube-probe/1"}, "Accept": {"*/*"}}
	for _, header := range get.HTTPHeaders {
		request.Header.Set(header.Name, header.Value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	// A kubelet checks no certificate, and takes a redirect to another host for a success.
	transport := &http.Transport{DialContext: r.host.Dial, DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	if ptr.Deref(get.Protocol, "") == corev1.HTTPProtocolHTTP2 && features.Enabled(features.H2CContainerProbe) {
		transport.Protocols = &http.Protocols{}
		transport.Protocols.SetUnencryptedHTTP2(true)
	}
	client := http.Client{
		Transport: transport,
		CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
			if next.URL.Hostname() != request.URL.Hostname() || len(earlier) >= 10 {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	if _ = response.Body.Close(); response.StatusCode >= http.StatusBadRequest && !anyStatus {
		return fmt.Errorf("HTTP probe failed with statuscode: %d", response.StatusCode)
	}
	return nil
}

func (r *run) grpcCheck(ctx context.Context, action *corev1.GRPCAction) error {
	address := r.target("", intstr.FromInt32(action.Port))
	conn, err := r.host.Dial(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	security := insecure.NewCredentials()
	if ptr.Deref(action.Mode, "") == corev1.GRPCProbeModeTLS && features.Enabled(features.GRPCContainerProbeTLS) {
		security = credentials.NewTLS(&tls.Config{InsecureSkipVerify: true})
	}
	client, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(security),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return conn, nil }))
	if err != nil {
		return err
	}
	defer client.Close()
	response, err := healthv1.NewHealthClient(client).Check(ctx, &healthv1.HealthCheckRequest{Service: ptr.Deref(action.Service, "")})
	if err == nil && response.GetStatus() != healthv1.HealthCheckResponse_SERVING {
		err = fmt.Errorf("service unhealthy (responded with %q)", response.GetStatus())
	}
	return err
}
