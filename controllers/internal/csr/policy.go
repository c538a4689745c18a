package csr

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
)

// policy is what a signer is willing to sign.
type policy struct {
	purpose certificatesv1.KeyUsage
	forNode bool
}

func policyOf(signer string) (policy, bool) {
	switch signer {
	case certificatesv1.KubeAPIServerClientSignerName:
		return policy{certificatesv1.UsageClientAuth, false}, true
	case certificatesv1.KubeAPIServerClientKubeletSignerName:
		return policy{certificatesv1.UsageClientAuth, true}, true
	case certificatesv1.KubeletServingSignerName:
		return policy{certificatesv1.UsageServerAuth, true}, true
	}
	return policy{}, false
}

func (p policy) check(parsed *x509.CertificateRequest, usages []certificatesv1.KeyUsage) error {
	for _, usage := range usages {
		if usage != p.purpose && usage != certificatesv1.UsageDigitalSignature && usage != certificatesv1.UsageKeyEncipherment {
			return fmt.Errorf("invalid usage for a certificate for %s: %s", p.purpose, usage)
		}
	}
	hosts := len(parsed.DNSNames) + len(parsed.IPAddresses)
	switch {
	case !slices.Contains(usages, p.purpose):
		return fmt.Errorf("missing required usage: %s", p.purpose)
	case !p.forNode:
		return nil
	case !slices.Equal(parsed.Subject.Organization, []string{"system:nodes"}):
		return errors.New("subject organization is not system:nodes")
	case !strings.HasPrefix(parsed.Subject.CommonName, "system:node:"):
		return errors.New(`subject common name does not begin with "system:node:"`)
	case len(parsed.EmailAddresses)+len(parsed.URIs) > 0:
		return errors.New("email and URI subjectAltNames are not allowed")
	case p.purpose == certificatesv1.UsageServerAuth && hosts == 0:
		return errors.New("a DNS or IP subjectAltName is required")
	case p.purpose == certificatesv1.UsageClientAuth && hosts > 0:
		return errors.New("DNS and IP subjectAltNames are not allowed")
	}
	return nil
}
