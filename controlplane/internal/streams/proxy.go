package streams

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/proxy"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/minicp-dev/minicp/internal/podnet"
)

// target splits [SCHEME:]NAME[:PORT].
func target(id string) (scheme, name, port string, _ error) {
	scheme, name, port, valid := utilnet.SplitSchemeNamePort(id)
	if !valid {
		return "", "", "", apierrors.NewBadRequest(fmt.Sprintf("invalid request %q: write [SCHEME:]NAME[:PORT]", id))
	}
	return cmp.Or(scheme, "http"), name, port, nil
}

// proxyTo passes requests to an address of the pod network. Like Kubernetes, it checks no certificate, and rewrites links in HTML.
func (b backend) proxyTo(scheme, address, path string, responder rest.Responder) http.Handler {
	transport := &http.Transport{DialContext: b.runtime().Network.Outside("").Dial, DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	return proxy.NewUpgradeAwareHandler(&url.URL{Scheme: scheme, Host: address, Path: path}, transport, true, false, proxy.NewErrorResponder(responder))
}

func (b backend) podProxy(ctx context.Context, id string, options *corev1.PodProxyOptions, responder rest.Responder) (http.Handler, error) {
	scheme, name, port, err := target(id)
	if err != nil {
		return nil, err
	}
	pod, err := b.pod(ctx, name)
	if err != nil {
		return nil, err
	} else if pod.Status.PodIP == "" {
		return nil, apierrors.NewBadRequest("address not allowed")
	}
	for _, container := range pod.Spec.Containers {
		if port == "" && len(container.Ports) > 0 {
			port = strconv.Itoa(int(container.Ports[0].ContainerPort))
		}
	}
	usual := map[string]string{"http": "80", "https": "443"}[scheme]
	return b.proxyTo(scheme, net.JoinHostPort(pod.Status.PodIP, cmp.Or(port, usual)), options.Path, responder), nil
}

func (b backend) serviceProxy(ctx context.Context, id string, options *corev1.ServiceProxyOptions, responder rest.Responder) (http.Handler, error) {
	scheme, name, port, err := target(id)
	if err != nil {
		return nil, err
	}
	service := b.services.Get(request.NamespaceValue(ctx), name)
	if service == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("services"), name)
	}
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == port || strconv.Itoa(int(p.Port)) == port })
	if _, notNumber := strconv.Atoi(port); i < 0 && notNumber == nil {
		return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("no service port %s found for service %q", port, name))
	}
	var endpoint podnet.Endpoint
	if err = podnet.ErrNoEndpoints; i >= 0 {
		endpoint, err = b.runtime().Network.Outside("").Pick(ctx, service, service.Spec.Ports[i])
	}
	if errors.Is(err, podnet.ErrNoEndpoints) {
		return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("no endpoints available for service %q", id))
	} else if err != nil {
		return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("error trying to reach service: %v", err))
	}
	return b.proxyTo(scheme, endpoint.AddrPort().String(), options.Path, responder), nil
}

func (b backend) nodeProxy(_ context.Context, id string, _ *corev1.NodeProxyOptions, _ rest.Responder) (http.Handler, error) {
	_, name, _, err := target(id)
	if err != nil {
		return nil, err
	} else if b.nodes.Get("", name) == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("nodes"), name)
	}
	return nil, apierrors.NewBadRequest(fmt.Sprintf("node %q is simulated: its kubelet has no server, so there is nothing to proxy to", name))
}
