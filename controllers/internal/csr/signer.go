// Package csr signs the approved CertificateSigningRequests of Kubernetes' own
// signers, and deletes old requests.
package csr

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

const (
	maxLifetime = 365 * 24 * time.Hour
	backdate    = 5 * time.Minute
)

type request = certificatesv1.CertificateSigningRequest

// Authority signs certificates.
type Authority struct {
	Cert *x509.Certificate
	Key  crypto.Signer
}

func requests(env component.Env) informer.Cache[*request] {
	return informer.CacheOf[*request](env.Informers.Certificates().V1().CertificateSigningRequests())
}

// NewSigner returns the signing controller.
func NewSigner(env component.Env, authority Authority) component.Runnable {
	all := requests(env)
	r := reconcile.NewLiveRunner(env, reconcile.Options{}, func(_ context.Context, key kube.Key) (reconcile.Plan, error) {
		// TLS checks a certificate against wall time, whatever the cluster's clock says.
		return authority.plan(env.Clock.Now(), time.Now(), all.Get("", key.Name))
	})
	reconcile.For(r, all)
	return r
}

func condition(csr *request, kinds ...certificatesv1.RequestConditionType) *certificatesv1.CertificateSigningRequestCondition {
	for i, c := range csr.Status.Conditions {
		if slices.Contains(kinds, c.Type) {
			return &csr.Status.Conditions[i]
		}
	}
	return nil
}

func (a Authority) plan(now, wall time.Time, csr *request) (p reconcile.Plan, _ error) {
	if csr == nil || len(csr.Status.Certificate) > 0 || condition(csr, certificatesv1.CertificateApproved) == nil ||
		condition(csr, certificatesv1.CertificateDenied, certificatesv1.CertificateFailed) != nil {
		return p, nil
	}
	policy, ours := policyOf(csr.Spec.SignerName)
	if !ours {
		return p, nil
	}
	next := *csr
	parsed, err := parse(csr.Spec.Request)
	if err == nil {
		err = policy.check(parsed, csr.Spec.Usages)
	}
	if err != nil {
		next.Status.Conditions = append(slices.Clone(csr.Status.Conditions), certificatesv1.CertificateSigningRequestCondition{
			Type: certificatesv1.CertificateFailed, Status: corev1.ConditionTrue, Reason: "SignerValidationFailure", Message: err.Error(),
			LastUpdateTime: metav1.NewTime(now), LastTransitionTime: metav1.NewTime(now),
		})
	} else if next.Status.Certificate, err = a.sign(wall, parsed, csr.Spec); err != nil {
		return p, fmt.Errorf("sign request %q: %w", csr.Name, err)
	}
	p.Add(reconcile.UpdateStatus(&next))
	return p, nil
}

func parse(text []byte) (*x509.CertificateRequest, error) {
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, errors.New("PEM block type must be CERTIFICATE REQUEST")
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, err
	}
	return parsed, parsed.CheckSignature()
}

func (a Authority) sign(wall time.Time, parsed *x509.CertificateRequest, spec certificatesv1.CertificateSigningRequestSpec) ([]byte, error) {
	if a.Cert == nil {
		return nil, errors.New("this control plane has no signing certificate")
	}
	lifetime := maxLifetime
	if spec.ExpirationSeconds != nil {
		lifetime = min(lifetime, time.Duration(*spec.ExpirationSeconds)*time.Second)
	}
	cert := &x509.Certificate{
		RawSubject: parsed.RawSubject, DNSNames: parsed.DNSNames, IPAddresses: parsed.IPAddresses, EmailAddresses: parsed.EmailAddresses, URIs: parsed.URIs,
		NotBefore: wall.Add(-backdate), NotAfter: wall.Add(lifetime), BasicConstraintsValid: true,
	}
	if cert.NotAfter.After(a.Cert.NotAfter) {
		cert.NotAfter = a.Cert.NotAfter
	}
	for _, usage := range spec.Usages {
		switch usage {
		case certificatesv1.UsageDigitalSignature:
			cert.KeyUsage |= x509.KeyUsageDigitalSignature
		case certificatesv1.UsageKeyEncipherment:
			cert.KeyUsage |= x509.KeyUsageKeyEncipherment
		case certificatesv1.UsageClientAuth:
			cert.ExtKeyUsage = append(cert.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
		case certificatesv1.UsageServerAuth:
			cert.ExtKeyUsage = append(cert.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, cert, a.Cert, parsed.PublicKey, a.Key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
}
