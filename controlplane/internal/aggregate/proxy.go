package aggregate

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints"
	"k8s.io/apiserver/pkg/endpoints/discovery"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/transport"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration"

	"github.com/minicp-dev/minicp/controlplane/internal/process"
	"github.com/minicp-dev/minicp/internal/features"
)

const checkTimeout = 5 * time.Second

// errBadDiscovery leaves an APIService available, since its server does answer.
var errBadDiscovery = errors.New("the discovery document does not parse")

// remote is the connection to one extension API server.
type remote struct {
	spec      apiregistration.APIServiceSpec
	url       *url.URL
	transport *http.Transport
	openAPI   atomic.Pointer[openAPI]
}

func (a *Aggregator) setRemote(version schema.GroupVersion, r *remote) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if old := a.remotes[version]; old != nil {
		old.transport.CloseIdleConnections()
		delete(a.remotes, version)
	}
	if r != nil {
		a.remotes[version] = r
	}
}

func (a *Aggregator) remoteFor(s *apiregistration.APIService) (*remote, error) {
	service := s.Spec.Service
	target, err := a.Routes.ResolveEndpoint(service.Namespace, service.Name, service.Port)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	known := a.remotes[versionOf(s)]
	a.mu.Unlock()
	if known != nil && known.url.Host == target.Host && reflect.DeepEqual(known.spec, s.Spec) {
		return known, nil
	}
	config := &tls.Config{
		ServerName: service.Name + "." + service.Namespace + ".svc", MinVersion: tls.VersionTLS12,
		InsecureSkipVerify:   s.Spec.InsecureSkipTLSVerify,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return a.Certificate() },
	}
	if len(s.Spec.CABundle) > 0 {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(s.Spec.CABundle) {
			return nil, errors.New("spec.caBundle holds no certificate")
		}
	}
	r := &remote{spec: s.Spec, url: target, transport: &http.Transport{DialContext: a.Routes.Dial, TLSClientConfig: config, TLSHandshakeTimeout: checkTimeout}}
	a.setRemote(versionOf(s), r)
	return r, nil
}

// get fetches a path as the aggregator itself, and reads at most limit bytes.
func (r *remote) get(ctx context.Context, path string, limit int64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url.JoinPath(path).String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	transport.SetAuthProxyHeaders(req, "system:kube-aggregator", "", []string{user.SystemPrivilegedGroup}, nil)
	response, err := r.transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("failing or missing response from %s: %w", req.URL, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("bad status from %s: %d", req.URL, response.StatusCode)
	}
	return io.ReadAll(io.LimitReader(response.Body, limit))
}

func (r *remote) resources(ctx context.Context, version schema.GroupVersion) ([]apidiscoveryv2.APIResourceDiscovery, error) {
	body, err := r.get(ctx, "apis/"+version.String(), process.MaxRequestBytes)
	if err != nil {
		return nil, err
	}
	var list metav1.APIResourceList
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, errors.Join(errBadDiscovery, err)
	}
	resources, err := endpoints.ConvertGroupVersionIntoToDiscovery(list.APIResources)
	if err != nil {
		return nil, errors.Join(errBadDiscovery, err)
	}
	return append([]apidiscoveryv2.APIResourceDiscovery{}, resources...), nil
}

// ServeHTTP proxies an authorized request, and passes its user in the X-Remote headers.
func (a *Aggregator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	if len(parts) == 2 && parts[0] == "apis" {
		if group, ok := a.Group(parts[1]); ok {
			discovery.NewAPIGroupHandler(a.Serializer, group).ServeHTTP(w, r)
			return
		}
	}
	var s *apiregistration.APIService
	if len(parts) > 2 && parts[0] == "apis" {
		s = a.apiServices.Get("", nameOf(schema.GroupVersion{Group: parts[1], Version: parts[2]}))
	}
	who, known := request.UserFrom(r.Context())
	if s == nil || s.Spec.Service == nil || !known {
		http.NotFound(w, r)
		return
	}
	fail := func(w http.ResponseWriter, r *http.Request, err error) {
		responsewriters.ErrorNegotiated(apierrors.NewServiceUnavailable(fmt.Sprintf("APIService %s: %v", s.Name, err)), a.Serializer, schema.GroupVersion{}, w, r)
	}
	if a.isSimulated(s) {
		if err := a.serveSimulated(w, r, s); err != nil {
			fail(w, r, err)
		}
		return
	}
	target, err := a.remoteFor(s)
	if err != nil {
		fail(w, r, err)
		return
	}
	var uid string
	if features.Enabled(features.RemoteRequestHeaderUID) {
		uid = who.GetUID()
	}
	(&httputil.ReverseProxy{Transport: target.transport, FlushInterval: -1, ErrorHandler: fail, Rewrite: func(p *httputil.ProxyRequest) {
		p.SetURL(target.url)
		p.Out.Header.Del("Authorization")
		transport.SetAuthProxyHeaders(p.Out, who.GetName(), uid, who.GetGroups(), who.GetExtra())
	}}).ServeHTTP(w, r)
}
