package auth

import (
	"crypto/x509"
	"net/http"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/anonymous"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/authentication/request/websocket"
	x509request "k8s.io/apiserver/pkg/authentication/request/x509"

	"github.com/minicp-dev/minicp/controlplane/internal/inmemory"
)

// NewAuthenticator accepts built-in components, client certificates and service account
// tokens. A request without credentials is anonymous; one with bad ones fails.
func NewAuthenticator(clientCAs *x509.CertPool, tokens *Tokens) authenticator.Request {
	options := x509request.DefaultVerifyOptions()
	options.Roots = clientCAs
	known := union.New(
		authenticator.RequestFunc(func(r *http.Request) (*authenticator.Response, bool, error) {
			who, ok := inmemory.UserFrom(r.Context())
			return &authenticator.Response{User: who}, ok, nil
		}),
		&certificates{verify: x509request.New(options, x509request.CommonNameUserConversion), verified: map[string]*authenticator.Response{}},
		bearertoken.New(tokens),
		websocket.NewProtocolAuthenticator(tokens),
	)
	return union.NewFailOnError(group.NewAuthenticatedGroupAdder(known), anonymous.NewAuthenticator(nil))
}

// maxVerified bounds the remembered certificates.
const maxVerified = 1024

// certificates caches verified client certificates: checking a signature costs
// more than all else in a small request. TLS has proved that the client holds the key.
type certificates struct {
	verify authenticator.Request

	mu       sync.RWMutex
	verified map[string]*authenticator.Response
}

func (c *certificates) AuthenticateRequest(r *http.Request) (*authenticator.Response, bool, error) {
	if r.TLS == nil || len(r.TLS.PeerCertificates) != 1 || time.Now().After(r.TLS.PeerCertificates[0].NotAfter) {
		return c.verify.AuthenticateRequest(r)
	}
	raw := r.TLS.PeerCertificates[0].Raw
	c.mu.RLock()
	known := c.verified[string(raw)]
	c.mu.RUnlock()
	if known != nil {
		return new(*known), true, nil
	}
	response, ok, err := c.verify.AuthenticateRequest(r)
	if ok {
		c.mu.Lock()
		defer c.mu.Unlock()
		if len(c.verified) >= maxVerified {
			clear(c.verified)
		}
		c.verified[string(raw)] = new(*response)
	}
	return response, ok, err
}
