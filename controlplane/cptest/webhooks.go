package cptest

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/minicp-dev/minicp/controlplane/internal/manifest"
	"github.com/minicp-dev/minicp/controlplane/internal/pki"
)

// Webhooks is where the cluster sends webhook calls. The port is open already, so
// nobody can take it, and calls wait there until the test serves them.
type Webhooks struct {
	// Listener takes plain TCP connections. Serve TLS on it with TLSConfig.
	Listener  net.Listener
	TLSConfig *tls.Config
	// CertDir holds the same certificate as tls.crt and tls.key.
	CertDir string

	c                      *Cluster
	certificatePEM, keyPEM string
}

// Webhooks is Apply, but points every webhook configuration and every CRD's
// conversion webhook in the manifests at the test, keeping their paths.
//
// In a cluster from a Template, call it without paths to receive the calls of the webhooks that the template set up.
func (c *Cluster) Webhooks(paths ...string) *Webhooks {
	c.t.Helper()
	if len(paths) == 0 && c.template != nil && c.webhooks != nil {
		c.webhooks.c = c
		return c.webhooks
	}
	w := &Webhooks{c: c}
	c.webhooks = w
	c.must("setting up webhooks", func(ctx context.Context) error {
		objects, err := manifest.Read(paths...)
		if err != nil {
			return err
		}
		authority, err := w.issueAndListen(ctx)
		if err != nil {
			return err
		}
		pointed := 0
		for _, obj := range objects {
			for _, config := range clientConfigs(obj.Unstructured) {
				path, _, _ := unstructured.NestedString(config, "service", "path")
				if address, ok := config["url"].(string); ok {
					if parsed, err := url.Parse(address); err == nil {
						path = parsed.Path
					}
				}
				clear(config)
				config["url"] = (&url.URL{Scheme: "https", Host: w.Listener.Addr().String(), Path: path}).String()
				config["caBundle"] = base64.StdEncoding.EncodeToString(authority)
				pointed++
			}
		}
		if pointed == 0 {
			return fmt.Errorf("there is no webhook in %q", paths)
		}
		return manifest.Apply(ctx, c.client, c.dynamic, objects)
	})
	return w
}

// issueAndListen returns the PEM of the certificate's authority.
func (w *Webhooks) issueAndListen(ctx context.Context) ([]byte, error) {
	authority, err := pki.NewAuthority("cptest-webhooks")
	if err != nil {
		return nil, err
	}
	serving, err := authority.Serving("127.0.0.1", "localhost")
	if err != nil {
		return nil, err
	}
	w.certificatePEM, w.keyPEM = string(serving.CertificatePEM), string(serving.KeyPEM)
	return authority.CertificatePEM, w.listen(ctx)
}

func (w *Webhooks) listen(ctx context.Context) error {
	certificate, err := tls.X509KeyPair([]byte(w.certificatePEM), []byte(w.keyPEM))
	if err != nil {
		return err
	}
	w.TLSConfig, w.CertDir = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}, w.c.t.TempDir()
	if bubble := w.c.bubble; bubble != nil {
		w.Listener = bubble.network.Listen(0)
	} else if w.Listener, err = new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"); err != nil {
		return err
	}
	// Whoever served on it may have closed it already.
	w.c.t.Cleanup(func() { _ = w.Listener.Close() })
	return errors.Join(
		os.WriteFile(filepath.Join(w.CertDir, "tls.crt"), []byte(w.certificatePEM), 0o600),
		os.WriteFile(filepath.Join(w.CertDir, "tls.key"), []byte(w.keyPEM), 0o600))
}

// clientConfigs returns the object's own maps, to be changed in place.
func clientConfigs(obj *unstructured.Unstructured) (configs []map[string]any) {
	var hooks []any
	switch obj.GetKind() {
	case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration":
		hooks, _ = obj.Object["webhooks"].([]any)
	case "CustomResourceDefinition":
		hook, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "spec", "conversion", "webhook")
		hooks = []any{hook}
	}
	for _, hook := range hooks {
		fields, _ := hook.(map[string]any)
		if config, ok := fields["clientConfig"].(map[string]any); ok {
			configs = append(configs, config)
		}
	}
	return configs
}

// Serve answers the calls with handler until the test ends.
func (w *Webhooks) Serve(handler http.Handler) {
	server := &http.Server{Handler: handler, TLSConfig: w.TLSConfig, ReadHeaderTimeout: time.Minute}
	var serving sync.WaitGroup
	// This returns when the server is closed.
	serving.Go(func() { _ = server.ServeTLS(w.Listener, "", "") })
	w.c.t.Cleanup(func() {
		_ = server.Close()
		serving.Wait()
	})
}
