package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// otherCluster serves a real node, a hollow one and no API of minicp's, and forbids all else.
// It returns its kubeconfig, and a function that gives the writes so far.
func otherCluster(t *testing.T) (kubeconfig string, writes func() string) {
	var (
		mu      sync.Mutex
		written []string
	)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.Method != http.MethodGet {
			mu.Lock()
			defer mu.Unlock()
			written = append(written, r.Method+" "+r.URL.Path)
		}
		body, known := map[string]string{
			"/version":             `{}`,
			"/api/v1/nodes":        `{"apiVersion": "v1", "kind": "NodeList"}`,
			"/api/v1/nodes/real":   `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "real"}}`,
			"/api/v1/nodes/hollow": `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "hollow", "annotations": {"minicp.dev/fleet": "hollow"}}}`,
		}[r.URL.Path]
		if strings.Contains(r.URL.Path, "minicp.dev") {
			w.WriteHeader(http.StatusNotFound)
		} else if !known {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	config, path := accessFor("production"), filepath.Join(t.TempDir(), "config")
	config.Clusters["production"].Server, config.CurrentContext = server.URL, "production"
	if err := createKubeconfig(path, config); err != nil {
		t.Fatal(err)
	}
	return path, func() string {
		mu.Lock()
		defer mu.Unlock()
		return strings.Join(written, ", ")
	}
}

func TestCommandsOnAnotherCluster(t *testing.T) {
	kubeconfig, writes := otherCluster(t)
	for args, want := range map[string]string{
		"node add":                "is not a minicp cluster",
		"node remove hollow real": "node real is not one of minicp kubelet's",
		"node stop real":          "context production (http://127.0.0.1",
		"node start real":         "is not a minicp cluster",
		"node restart real":       "is not a minicp cluster",
		"node remove hollow":      "node/hollow removed",
		"kubelet":                 "is forbidden",
		"roll sts/db":             "Rolling sts/db in namespace default of context production (http://127.0.0.1",
	} {
		output, _ := exec.Command("minicp", append(strings.Fields(args), "--kubeconfig", kubeconfig)...).CombinedOutput()
		if !strings.Contains(string(output), want) {
			t.Errorf("%s said %q, want %s", args, output, want)
		}
	}
	if got := writes(); got != "DELETE /api/v1/nodes/hollow" {
		t.Errorf("the writes are %s", got)
	}
}

func TestOIDCProviderIsKnown(t *testing.T) {
	config, path := accessFor("sso"), filepath.Join(t.TempDir(), "config")
	config.CurrentContext = "sso"
	config.AuthInfos["sso"].AuthProvider = &clientcmdapi.AuthProviderConfig{Name: "oidc", Config: map[string]string{"idp-issuer-url": "https://127.0.0.1:1", "client-id": "a"}}
	if err := createKubeconfig(path, config); err != nil {
		t.Fatal(err)
	}
	if _, _, err := (&clusterFlags{kubeconfig: path}).connect(); err != nil {
		t.Error(err)
	}
}
