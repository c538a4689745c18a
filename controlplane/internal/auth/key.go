package auth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math/big"
	"net/http"

	"github.com/golang-jwt/jwt/v5"
	"k8s.io/apiserver/pkg/server/mux"
)

// signingKey signs tokens, and has the public key that the JWKS endpoint serves.
type signingKey struct {
	crypto.Signer
	method jwt.SigningMethod
	public webKey
}

// webKey is a public key as RFC 7517 writes it.
type webKey struct {
	Use       string `json:"use"`
	Type      string `json:"kty"`
	ID        string `json:"kid"`
	Algorithm string `json:"alg"`
	Curve     string `json:"crv,omitempty"`
	X         string `json:"x,omitempty"`
	Y         string `json:"y,omitempty"`
	Modulus   string `json:"n,omitempty"`
	Exponent  string `json:"e,omitempty"`
}

func newSigningKey(signer crypto.Signer) (key signingKey, err error) {
	encode := base64.RawURLEncoding.EncodeToString
	key.Signer = signer
	if public, ok := signer.Public().(*rsa.PublicKey); ok {
		key.method = jwt.SigningMethodRS256
		key.public = webKey{Type: "RSA", Modulus: encode(public.N.Bytes()), Exponent: encode(big.NewInt(int64(public.E)).Bytes())}
	} else if public, ok := signer.Public().(*ecdsa.PublicKey); ok && public.Curve == elliptic.P256() {
		point, err := public.Bytes()
		if err != nil {
			return key, err
		}
		key.method = jwt.SigningMethodES256
		key.public = webKey{Type: "EC", Curve: "P-256", X: encode(point[1:33]), Y: encode(point[33:])}
	} else {
		return key, errors.New("the key for service account tokens must be RSA, or ECDSA on P-256")
	}
	der, err := x509.MarshalPKIXPublicKey(signer.Public())
	digest := sha256.Sum256(der)
	key.public.Use, key.public.ID, key.public.Algorithm = "sig", encode(digest[:]), key.method.Alg()
	return key, err
}

func (k signingKey) sign(c claims) (string, error) {
	token := jwt.NewWithClaims(k.method, c)
	token.Header["kid"] = k.public.ID
	return token.SignedString(k.Signer)
}

// InstallDiscovery serves the OpenID documents with which others can check tokens.
func (t *Tokens) InstallDiscovery(paths *mux.PathRecorderMux, serverURL string) {
	const keysPath = "/openid/v1/jwks"
	serve := func(path, contentType string, document any) {
		paths.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			// This fails only if the client has gone.
			_ = json.NewEncoder(w).Encode(document)
		})
	}
	serve(keysPath, "application/jwk-set+json", struct {
		Keys []webKey `json:"keys"`
	}{[]webKey{t.key.public}})
	serve("/.well-known/openid-configuration", "application/json", struct {
		Issuer     string   `json:"issuer"`
		Keys       string   `json:"jwks_uri"`
		Responses  []string `json:"response_types_supported"`
		Subjects   []string `json:"subject_types_supported"`
		Algorithms []string `json:"id_token_signing_alg_values_supported"`
	}{t.issuer, serverURL + keysPath, []string{"id_token"}, []string{"public"}, []string{t.key.method.Alg()}})
}
