package readiness_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/controlplane/readiness"
)

func TestWhatCannotBeReadIsUnknown(t *testing.T) {
	t.Parallel()
	cp, client := start(t, controlplane.Config{})
	apply(cp, object("storage.k8s.io/v1", "StorageClass", "cloud", "provisioner: disk.example.com"), claim("cloud", "storageClassName: cloud"),
		pod("both", `volumes: [{name: v, configMap: {name: none}}], initContainers: [{name: init, image: app, envFrom: [{secretRef: {name: none}}]}]`),
		workload("Deployment", "web", uses("none"), ""), workload("Deployment", "fine", "", ""), workload("StatefulSet", "rejected", "priorityClassName: none", ""))
	for _, c := range []struct{ hidden, subject, want string }{
		{"events", "pvc/cloud", "Progressing PersistentVolumeClaim Unreadable"},
		{"csidrivers", "pvc/cloud", "Progressing PersistentVolumeClaim Unreadable"},
		{"secrets", "pod/both", "Blocked Pod ConfigMap MissingConfigMap"},
		{"persistentvolumeclaims", "deploy/web", "Progressing Deployment ReplicaSet Pod Unschedulable"},
		{"pods", "deploy/web", "Progressing Deployment ReplicaSet ReplicaSet Unreadable"},
		{"replicasets", "deploy/web", "Progressing Deployment Deployment Unreadable"},
		{"pods", "deploy/fine", "Ready Deployment"},
		{"replicasets", "deploy/fine", "Ready Deployment"},
		{"pods", "sts/rejected", "Blocked StatefulSet StatefulSet CreateRefused"},
	} {
		fault := cp.Inject(controlplane.Fault{User: "admin", Verb: "list", Resource: c.hidden, Status: 403})
		expect(t, client, c.subject, c.want)
		fault.Remove()
	}
}

func TestVolumesThatNoContainerMounts(t *testing.T) {
	t.Parallel()
	cp, client := start(t, controlplane.Config{Controllers: []string{"*", "-kubelet"}})
	const volumes = `volumes: [{name: a, secret: {secretName: none}}, {name: b, persistentVolumeClaim: {claimName: none}}]`
	apply(cp, pod("placed", "nodeName: node-0, "+volumes), pod("unplaced", volumes))
	expect(t, client, "pod/placed", "Progressing Pod")
	expect(t, client, "pod/unplaced", "Blocked Pod PersistentVolumeClaim MissingClaim")
}

func TestKubeletsRejectionIsNamed(t *testing.T) {
	t.Parallel()
	cp, client := start(t, controlplane.Config{})
	for _, kind := range []string{"Deployment", "StatefulSet"} {
		name := strings.ToLower(kind)
		cp.ApplyYAML(workload(kind, name, "nodeName: node-0, nodeSelector: {disk: none}", ""))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		err := client.Wait(ctx, ref(name+"/"+name), readiness.Options{Progress: func(d readiness.Diagnosis) {
			if root := d.Root(); root.Cause == readiness.PodRejected && strings.Contains(root.Message, "NodeAffinity") {
				cancel()
			}
		}})
		if cancel(); !errors.Is(err, context.Canceled) {
			t.Errorf("waiting for the %s gives %v", kind, err)
		}
	}
}

func TestRollRetriesFailedRequests(t *testing.T) {
	t.Parallel()
	cp, _ := start(t, controlplane.Config{})
	database(cp)
	replaced := replacements(t, cp)
	// Each get and each delete fails once before it is passed on, and each delete then loses its reply.
	var (
		mu       sync.Mutex
		attempts = map[string]int{}
	)
	client, err := readiness.New(proxied(t, cp, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		request := r.Method + r.URL.Path + string(body)
		mu.Lock()
		attempts[request]++
		attempt := attempts[request]
		mu.Unlock()
		switch {
		case !strings.Contains(r.URL.Path, "db-2") || attempt > 2:
			server.ServeHTTP(w, r)
		case attempt == 2:
			server.ServeHTTP(httptest.NewRecorder(), r)
			fallthrough
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	must(t, err)
	defer client.Close()
	must(t, client.Roll(t.Context(), ref("sts/db"), readiness.RollOptions{Grace: time.Hour, RecreateClaims: true}))
	if got := replaced(); got != "db-0 db-1 db-2 data-db-0 data-db-1 data-db-2" {
		t.Errorf("the roll replaced %s", got)
	}
}

func TestPluginRefreshesAnExpiredToken(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the plugin is a shell script")
	}
	t.Parallel()
	cp, _ := start(t, controlplane.Config{})
	var revoked atomic.Bool
	config := proxied(t, cp, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Header.Get("Authorization") != "Bearer fresh" || revoked.Load() {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.Header.Del("Authorization")
		server.ServeHTTP(w, r)
	})
	config.ExecProvider = &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode, Command: "sh",
		Args: []string{"-c", `token=$(cat "$0" 2>/dev/null || echo expired); echo fresh >"$0"
echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "'$token'"}}'`, filepath.Join(t.TempDir(), "token")},
	}
	client, err := readiness.New(config)
	must(t, err)
	defer client.Close()
	must(t, client.Wait(t.Context(), ref("node/node-0"), readiness.Options{}))
	revoked.Store(true)
	if err := client.Wait(t.Context(), ref("node/node-0"), readiness.Options{}); !apierrors.IsUnauthorized(err) {
		t.Errorf("a token that stays bad gives %v", err)
	}
}

// proxied returns the configuration of a proxy that hands each request to handle.
func proxied(t *testing.T, cp *cptest.Cluster, handle func(w http.ResponseWriter, r *http.Request, server http.Handler)) *rest.Config {
	address, err := url.Parse(cp.RESTConfig().Host)
	must(t, err)
	server := httputil.NewSingleHostReverseProxy(address)
	server.ErrorLog = log.New(io.Discard, "", 0)
	server.Transport, err = rest.TransportFor(cp.RESTConfig())
	must(t, err)
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, server) }))
	t.Cleanup(proxy.Close)
	return &rest.Config{Host: proxy.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
}
