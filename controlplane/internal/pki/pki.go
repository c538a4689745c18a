// Package pki makes and keeps a cluster's keys and certificates. All are ECDSA,
// which takes microseconds to generate where RSA takes most of a second.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"
)

const (
	year = 365 * 24 * time.Hour
	// Certificates start this long ago, for clients whose clocks lag.
	backdate = time.Hour
)

// Pair is a certificate and its key.
type Pair struct {
	Certificate *x509.Certificate
	Key         *ecdsa.PrivateKey
	// CertificatePEM and KeyPEM are the same, as files and kubeconfigs hold them.
	CertificatePEM, KeyPEM []byte
}

// TLS returns the pair for use in a tls.Config.
func (p *Pair) TLS() tls.Certificate {
	return tls.Certificate{Certificate: [][]byte{p.Certificate.Raw}, PrivateKey: p.Key, Leaf: p.Certificate}
}

// PEM is the certificate followed by the key, as Parse reads them.
func (p *Pair) PEM() []byte { return append(append([]byte(nil), p.CertificatePEM...), p.KeyPEM...) }

// Parse reads a certificate and its key.
func Parse(data []byte) (*Pair, error) {
	parsed, err := tls.X509KeyPair(data, data)
	if err != nil {
		return nil, err
	}
	key, ok := parsed.PrivateKey.(*ecdsa.PrivateKey)
	if !ok {
		return nil, errors.New("the key is not an ECDSA key")
	}
	return newPair(parsed.Leaf.Raw, key)
}

// NewAuthority makes a self-signed certificate authority.
func NewAuthority(name string) (*Pair, error) {
	return issue(nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}, 30*year)
}

// Serving issues a server's certificate for host names and addresses.
func (p *Pair) Serving(names ...string) (*Pair, error) {
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: "minicp"},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return issue(p, template, year)
}

// Client issues a user's certificate.
func (p *Pair) Client(user string, groups ...string) (*Pair, error) {
	return issue(p, &x509.Certificate{
		Subject:  pkix.Name{CommonName: user, Organization: groups},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, year)
}

func issue(authority *Pair, template *x509.Certificate, lifetime time.Duration) (*Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	template.NotBefore, template.NotAfter = now.Add(-backdate), now.Add(lifetime)
	if authority == nil {
		authority = &Pair{Certificate: template, Key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, authority.Certificate, key.Public(), authority.Key)
	if err != nil {
		return nil, fmt.Errorf("issuing a certificate for %q: %w", template.Subject.CommonName, err)
	}
	return newPair(der, key)
}

func newPair(der []byte, key *ecdsa.PrivateKey) (*Pair, error) {
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, err
	}
	return &Pair{
		Certificate: certificate, Key: key,
		CertificatePEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		KeyPEM:         pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}),
	}, nil
}
