package cptest_test

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/httpstream"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	certutil "k8s.io/client-go/util/cert"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/kubeletsim/program"
)

// get returns a response's body, or the error's text.
func get(cp *cptest.Cluster, address string) string {
	response, err := cp.HTTPClient().Get(address)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

// nameServer answers with its pod's name, and is unready once it has been asked for /drain.
func nameServer(ctx context.Context, c *program.Container) error {
	var drained atomic.Bool
	c.HandleExec("role", func(_ context.Context, p *program.Process) error {
		_, _ = fmt.Fprint(p.Stdout, p.Args[1:])
		return program.Exit(3)
	})
	return c.Serve(ctx, ":8080", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if drained.CompareAndSwap(false, r.URL.Path == "/drain"); drained.Load() && r.URL.Path == "/ready" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, c.Getenv("HOSTNAME"))
	}))
}

const nameServers = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web}
spec:
  replicas: 2
  serviceName: peers
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - {name: c, image: "example.com/web:1", ports: [{name: http, containerPort: 8080}], readinessProbe: {httpGet: {path: /ready, port: http}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: http}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: sticky}, spec: {selector: {app: web}, sessionAffinity: ClientIP, ports: [{port: 80, targetPort: 8080}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: peers}, spec: {selector: {app: web}, clusterIP: None}}
---
{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: web.default.svc.cluster.local}}
`

func TestServicesLeadToReadyPrograms(t *testing.T) {
	t.Parallel()
	cptest.Bubble(t, controlplane.Config{Nodes: 2}, func(t *testing.T, cp *cptest.Cluster) {
		cp.Run("example.com/web*", nameServer)
		cp.ApplyYAML(nameServers)
		cp.WaitReady("statefulset/web")
		expect := func(address string, want ...string) {
			t.Helper()
			if got := sets.List(sets.New(get(cp, address), get(cp, address))); !slices.Equal(got, want) {
				t.Errorf("%s answers %q, want %q", address, got, want)
			}
		}
		expect("http://web", "web-0", "web-1")
		expect("http://alias.default.svc", "web-0", "web-1")
		expect("http://sticky", get(cp, "http://sticky"))
		expect("http://web-1.peers:8080/drain", "web-1")
		cp.Advance(time.Minute)
		expect("http://web", "web-0")
		if body, err := cp.Client().CoreV1().Services("default").ProxyGet("http", "web", "80", "/", nil).DoRaw(t.Context()); string(body) != "web-0" {
			t.Errorf("the Service's proxy gives %q, %v", body, err)
		}
		if _, err := cp.Dial(t.Context(), "tcp", "web-0.peers:81"); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("a closed port gives %v", err)
		}
		cp.Restart()
		cp.Advance(time.Minute)
		expect("http://web", "web-0", "web-1")
	})
}

func TestStreamsReachAProgram(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{Nodes: 2})
	cp.Run("example.com/web*", nameServer)
	cp.ApplyYAML(nameServers)
	cptest.Await(cp, "pod/web-0", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
	if got, code := execIn(t, cp, true, "web-0", "", "sh", "-c", "/usr/bin/role a b"); got != "[a b]" || code != 3 {
		t.Errorf("the program's command prints %q and exits %d", got, code)
	}
	dialer, err := portforward.NewSPDYOverWebsocketDialer(cp.Client().CoreV1().RESTClient().Post().AbsPath("/api/v1/namespaces/default/pods/web-0/portforward").URL(), cp.RESTConfig())
	if err != nil {
		t.Fatal(err)
	}
	stop, ready, ended := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	forwarder, err := portforward.NewOnAddresses(dialer, []string{"127.0.0.1"}, []string{"0:8080"}, stop, ready, io.Discard, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	go func() { ended <- forwarder.ForwardPorts() }()
	select {
	case <-ready:
	case err := <-ended:
		t.Fatal(err)
	}
	defer func() {
		close(stop)
		if err := <-ended; err != nil {
			t.Error(err)
		}
	}()
	ports, _ := forwarder.GetPorts()
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", ports[0].Local))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
	if answer, _ := io.ReadAll(conn); !strings.HasSuffix(string(answer), "web-0") {
		t.Errorf("the forwarded port answers %q", answer)
	}
}

// A bubble cannot listen on localhost, so this opens the streams of one forwarded connection itself.
func TestPortForwardInABubble(t *testing.T) {
	t.Parallel()
	cptest.Bubble(t, controlplane.Config{Nodes: 2}, func(t *testing.T, cp *cptest.Cluster) {
		cp.Run("example.com/web*", nameServer)
		cp.ApplyYAML(nameServers)
		cp.WaitReady("statefulset/web")
		config, address := withoutSockets(cp.RESTConfig()), cp.Client().CoreV1().RESTClient().Post().AbsPath("/api/v1/namespaces/default/pods/web-1/portforward").URL()
		tunnel, tunnelErr := portforward.NewSPDYOverWebsocketDialer(address, config)
		transport, upgrader, err := spdy.RoundTripperFor(config)
		if err := errors.Join(tunnelErr, err); err != nil {
			t.Fatal(err)
		}
		for name, dialer := range map[string]httpstream.Dialer{
			"WebSocket": tunnel, "SPDY": spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, address),
		} {
			conn, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
			if err != nil {
				t.Fatal(name, err)
			}
			open := func(streamType string) io.ReadWriter {
				headers := http.Header{}
				headers.Set(corev1.StreamType, streamType)
				headers.Set(corev1.PortHeader, "8080")
				headers.Set(corev1.PortForwardRequestIDHeader, "0")
				stream, err := conn.CreateStream(headers)
				if err != nil {
					t.Fatal(name, err)
				}
				return stream
			}
			open(corev1.StreamTypeError)
			data := open(corev1.StreamTypeData)
			cp.Advance(time.Minute)
			_, _ = io.WriteString(data, "GET / HTTP/1.0\r\n\r\n")
			if answer, _ := io.ReadAll(data); !strings.HasSuffix(string(answer), "web-1") {
				t.Errorf("over %s the forwarded port answers %q", name, answer)
			}
			_ = conn.Close()
		}
	})
}

func TestAProgramsEndIsItsContainers(t *testing.T) {
	t.Parallel()
	cptest.Bubble(t, controlplane.Config{Nodes: 1}, func(t *testing.T, cp *cptest.Cluster) {
		for name, c := range map[string]struct {
			run  program.Func
			code int32
			log  string
		}{
			"exit":  {func(context.Context, *program.Container) error { return program.Exit(7) }, 7, ""},
			"error": {func(_ context.Context, c *program.Container) error { return errors.New(c.Args[0]) }, 1, "error\n"},
			"panic": {func(context.Context, *program.Container) error { panic("oops") }, 2, "panic: oops"},
			"goroutine": {func(ctx context.Context, c *program.Container) error {
				c.Go(func() { panic("aside") })
				<-ctx.Done()
				return nil
			}, 2, "panic: aside"},
			"rbac": {func(ctx context.Context, c *program.Container) error {
				_, err := kubernetes.NewForConfigOrDie(c.RESTConfig()).CoreV1().Secrets("default").List(ctx, metav1.ListOptions{})
				return err
			}, 1, `secrets is forbidden: User "system:serviceaccount:default:default"`},
		} {
			cp.Run(name, c.run)
			cp.ApplyYAML(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {restartPolicy: Never, containers: [{name: c, image: %[1]s, args: [%[1]s]}]}}`, name))
			if end, log := awaitExit(cp, name), logOf(t, cp, name); end.ExitCode != c.code || !strings.HasPrefix(log, c.log) {
				t.Errorf("%s exits %d with the log %q, want %d and %q", name, end.ExitCode, log, c.code, c.log)
			}
		}
	})
}

func TestAProgramHasItsGracePeriod(t *testing.T) {
	t.Parallel()
	cptest.Bubble(t, controlplane.Config{Nodes: 1}, func(t *testing.T, cp *cptest.Cluster) {
		var lingered time.Duration
		done := make(chan struct{})
		cp.Run("stubborn", func(ctx context.Context, c *program.Container) error {
			defer close(done)
			<-ctx.Done()
			signalled := c.Now()
			<-c.Killed()
			lingered = c.Now().Sub(signalled)
			return nil
		})
		cp.ApplyYAML(`{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {terminationGracePeriodSeconds: 20, containers: [{name: c, image: stubborn}]}}`)
		cp.WaitReady("pod/p")
		if err := cp.Client().CoreV1().Pods("default").Delete(t.Context(), "p", metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
		if <-done; lingered.Round(2*time.Second) != 20*time.Second {
			t.Errorf("the program was killed %s after its signal", lingered)
		}
		cp.AwaitGone("pod/p")
	})
}

func TestAProgramServesAWebhook(t *testing.T) {
	t.Parallel()
	certificate, key, err := certutil.GenerateSelfSignedCertKey("gate.default.svc", nil, nil)
	pair, invalid := tls.X509KeyPair(certificate, key)
	if err != nil || invalid != nil {
		t.Fatal(err, invalid)
	}
	cp := cptest.Start(t, controlplane.Config{Nodes: 1})
	cp.Run("gate", func(_ context.Context, c *program.Container) error {
		listener, err := c.Listen("tcp", ":9443")
		if err != nil {
			return err
		}
		return http.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{pair}}), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var review admissionv1.AdmissionReview
			_ = json.NewDecoder(r.Body).Decode(&review)
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "closed"}}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(review)
		}))
	})
	cp.ApplyYAML(fmt.Sprintf(`
{apiVersion: v1, kind: Pod, metadata: {name: gate, labels: {app: gate}}, spec: {containers: [{name: c, image: gate}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: gate}, spec: {selector: {app: gate}, ports: [{port: 443, targetPort: 9443}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gate}
webhooks:
- name: gate.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: default, name: gate}, caBundle: %s}
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [secrets]}]`, base64.StdEncoding.EncodeToString(certificate)))
	cp.WaitReady("pod/gate")
	_, err = cp.Client().CoreV1().Secrets("default").Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "s"}}, metav1.CreateOptions{})
	if err == nil || !strings.Contains(err.Error(), "denied the request: closed") {
		t.Errorf("got %v", err)
	}
}

func TestAProgramServesAnAPI(t *testing.T) {
	t.Parallel()
	certificate, key, err := certutil.GenerateSelfSignedCertKey("widgets.default.svc", nil, nil)
	pair, invalid := tls.X509KeyPair(certificate, key)
	if err != nil || invalid != nil {
		t.Fatal(err, invalid)
	}
	cptest.Bubble(t, controlplane.Config{Nodes: 1}, func(t *testing.T, cp *cptest.Cluster) {
		cp.Run("widgets", func(_ context.Context, c *program.Container) error {
			listener, err := c.Listen("tcp", ":8443")
			if err != nil {
				return err
			}
			mux := http.NewServeMux()
			mux.HandleFunc("/apis/example.com/v1", func(w http.ResponseWriter, _ *http.Request) {
				_ = json.NewEncoder(w).Encode(metav1.APIResourceList{GroupVersion: "example.com/v1"})
			})
			mux.HandleFunc("/apis/example.com/v1/widgets", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "widgets") })
			return http.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{pair}}), mux)
		})
		cp.ApplyYAML(fmt.Sprintf(`
{apiVersion: v1, kind: Pod, metadata: {name: widgets, labels: {app: widgets}}, spec: {containers: [{name: c, image: widgets}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: widgets}, spec: {selector: {app: widgets}, ports: [{port: 443, targetPort: 8443}]}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.example.com}
spec: {group: example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 10, service: {namespace: default, name: widgets}, caBundle: %s}`,
			base64.StdEncoding.EncodeToString(certificate)))
		cp.WaitReady("pod/widgets")
		cp.Advance(time.Minute)
		if answer, err := cp.Client().CoreV1().RESTClient().Get().AbsPath("/apis/example.com/v1/widgets").DoRaw(t.Context()); string(answer) != "widgets" {
			t.Errorf("the API answers %q: %v", answer, err)
		}
	})
}
