package streams

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/proxy"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/filters"

	// The timeouts of a kubelet's streams.
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/registry/rest"
	streamproxy "k8s.io/apiserver/pkg/util/proxy"
	"k8s.io/cri-streaming/pkg/streaming/portforward"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	"k8s.io/streaming/pkg/httpstream/wsstream"
	utilexec "k8s.io/utils/exec"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/memnet"
	"github.com/minicp-dev/minicp/internal/podnet"
	"github.com/minicp-dev/minicp/kubeletsim/containers"
)

// The timeouts of a kubelet's streams.
const idleTimeout, creationTimeout = 4 * time.Hour, 30 * time.Second

// kubeletURL names no host. Each request for it has a transport of its own.
var kubeletURL = &url.URL{Scheme: "http", Host: "kubelet.invalid", Path: "/"}

// kubelet returns a transport whose connections lead to a handler in memory. The libraries that speak WebSocket to clients
// are proxies to a kubelet's SPDY server, so the handler stands where that would. Its context ends with the connection.
func kubelet(ctx context.Context, handler func(ctx context.Context, w http.ResponseWriter, r *http.Request)) *http.Transport {
	return &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		listener := memnet.Listen(&net.TCPAddr{})
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler(ctx, w, r) })}
		// This returns when the request ends.
		go func() { _ = server.Serve(listener) }()
		conn, err := listener.Dial(ctx, &net.TCPAddr{}, &net.TCPAddr{})
		if err == nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}}
}

// untilDone gives a handler a context that ends when it returns. That of a hijacked request would not.
func untilDone(serve func(ctx context.Context) http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		serve(ctx).ServeHTTP(w, r)
	})
}

// authorizeUpgrade makes a WebSocket request, which is a GET, need the verb create as a SPDY one does.
func (b backend) authorizeUpgrade(ctx context.Context) error {
	attributes, err := filters.GetAuthorizerAttributes(ctx)
	if err != nil || attributes.GetVerb() == "create" || !features.Enabled(features.AuthorizePodWebsocketUpgradeCreatePermission) {
		return err
	}
	record := *attributes.(*authorizer.AttributesRecord)
	record.Verb = "create"
	if decision, reason, _ := b.authorizer.Authorize(ctx, record); decision != authorizer.DecisionAllow {
		return responsewriters.ForbiddenStatusError(record, reason)
	}
	return nil
}

func (b backend) scheduledPod(ctx context.Context, name string) (*corev1.Pod, error) {
	if err := b.authorizeUpgrade(ctx); err != nil {
		return nil, err
	}
	pod, err := b.pod(ctx, name)
	if err == nil && pod.Spec.NodeName == "" {
		err = apierrors.NewBadRequest(fmt.Sprintf("pod %s does not have a host assigned", name))
	}
	return pod, err
}

// session adapts an exec or an attach to the library's interfaces.
type session struct {
	containers.Session
	// ctx is the client's request.
	ctx context.Context
}

func streamsOf(in io.Reader, out, errs io.WriteCloser, tty bool, resize <-chan remotecommand.TerminalSize) containers.Streams {
	if resize != nil {
		// No tool asks for the terminal's size.
		go func() {
			for range resize {
			}
		}()
	}
	return containers.Streams{Stdin: in, Stdout: out, Stderr: errs, TTY: tty}
}

func (s session) ExecInContainer(_ context.Context, _, _, _ string, args []string, in io.Reader, out, errs io.WriteCloser, tty bool,
	resize <-chan remotecommand.TerminalSize, _ time.Duration,
) error {
	if code := s.Exec(s.ctx, args, streamsOf(in, out, errs, tty, resize)); code != 0 {
		return utilexec.CodeExitError{Code: code, Err: fmt.Errorf("error executing command %v, exit code %d", args, code)}
	}
	return nil
}

func (s session) AttachContainer(_ context.Context, _, _, _ string, in io.Reader, out, errs io.WriteCloser, tty bool, resize <-chan remotecommand.TerminalSize) error {
	s.Attach(s.ctx, streamsOf(in, out, errs, tty, resize))
	return nil
}

func (b backend) exec(ctx context.Context, name string, o *corev1.PodExecOptions, responder rest.Responder) (http.Handler, error) {
	if len(o.Command) == 0 {
		return nil, apierrors.NewBadRequest("you must specify at least one command for the container")
	}
	return b.stream(ctx, name, o.Container, remotecommand.Options{Stdin: o.Stdin, Stdout: o.Stdout, Stderr: o.Stderr, TTY: o.TTY}, responder, b.runtime().Open,
		func(s session, w http.ResponseWriter, r *http.Request, options *remotecommand.Options) {
			remotecommand.ServeExec(w, r, s, name, "", o.Container, o.Command, options, idleTimeout, creationTimeout, remotecommand.SupportedStreamingProtocols)
		})
}

func (b backend) attach(ctx context.Context, name string, o *corev1.PodAttachOptions, responder rest.Responder) (http.Handler, error) {
	return b.stream(ctx, name, o.Container, remotecommand.Options{Stdin: o.Stdin, Stdout: o.Stdout, Stderr: o.Stderr, TTY: o.TTY}, responder, b.runtime().OpenToAttach,
		func(s session, w http.ResponseWriter, r *http.Request, options *remotecommand.Options) {
			remotecommand.ServeAttach(w, r, s, name, "", o.Container, options, idleTimeout, creationTimeout, remotecommand.SupportedStreamingProtocols)
		})
}

func (b backend) stream(ctx context.Context, name, container string, options remotecommand.Options, responder rest.Responder,
	open func(*corev1.Pod, string) (containers.Session, error), serve func(session, http.ResponseWriter, *http.Request, *remotecommand.Options),
) (http.Handler, error) {
	pod, err := b.scheduledPod(ctx, name)
	if err != nil {
		return nil, err
	} else if container, err = containerName(pod, container); err != nil {
		return nil, err
	} else if options.Stderr = options.Stderr && !options.TTY; !options.Stdin && !options.Stdout && !options.Stderr {
		return nil, apierrors.NewBadRequest("you must specify at least 1 of stdin, stdout, stderr")
	}
	opened, err := open(pod, container)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return untilDone(func(ctx context.Context) http.Handler {
		transport := kubelet(ctx, func(ctx context.Context, w http.ResponseWriter, r *http.Request) {
			serve(session{opened, ctx}, w, r, &options)
		})
		if !features.Enabled(features.TranslateStreamCloseWebsocketRequests) {
			return upgradeProxy(transport, responder)
		}
		translator := streamproxy.NewStreamTranslatorHandler(kubeletURL, transport, 0, streamproxy.Options{Stdin: options.Stdin, Stdout: options.Stdout, Stderr: options.Stderr, Tty: options.TTY})
		return streamproxy.NewTranslatingHandler(upgradeProxy(transport, responder), translator, wsstream.IsWebSocketRequestWithStreamCloseProtocol)
	}), nil
}

func upgradeProxy(transport http.RoundTripper, responder rest.Responder) http.Handler {
	return proxy.NewUpgradeAwareHandler(kubeletURL, transport, false, true, proxy.NewErrorResponder(responder))
}

type forwarder struct {
	network *podnet.Network
	pod     *corev1.Pod
	ctx     context.Context
}

func (f forwarder) PortForward(_ context.Context, _, _ string, port int32, stream io.ReadWriteCloser) error {
	conn, err := f.network.Forward(f.ctx, f.pod, port)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(f.ctx, func() { _ = conn.Close() })()
	return memnet.Splice(stream, conn, conn.CloseWrite)
}

func (b backend) portForward(ctx context.Context, name string, o *corev1.PodPortForwardOptions, responder rest.Responder) (http.Handler, error) {
	pod, err := b.scheduledPod(ctx, name)
	if err != nil {
		return nil, err
	}
	return untilDone(func(ctx context.Context) http.Handler {
		direct := upgradeProxy(kubelet(ctx, func(ctx context.Context, w http.ResponseWriter, r *http.Request) {
			portforward.ServePortForward(w, r, forwarder{b.runtime().Network, pod, ctx}, name, string(pod.UID), &portforward.V4Options{Ports: o.Ports},
				idleTimeout, creationTimeout, portforward.SupportedProtocols)
		}), responder)
		if !features.Enabled(features.PortForwardWebsockets) {
			return direct
		}
		return streamproxy.NewTranslatingHandler(direct, streamproxy.NewTunnelingHandler(direct), wsstream.IsWebSocketRequestWithTunnelingProtocol)
	}), nil
}
