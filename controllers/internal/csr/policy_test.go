package csr

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/minicp-dev/minicp/internal/plantest"
)

func TestPolicies(t *testing.T) {
	node := pkix.Name{CommonName: "system:node:a", Organization: []string{"system:nodes"}}
	for _, c := range []struct {
		signer string
		parsed x509.CertificateRequest
		usage  certificatesv1.KeyUsage
		signs  bool
	}{
		{certificatesv1.KubeAPIServerClientSignerName, x509.CertificateRequest{}, certificatesv1.UsageClientAuth, true},
		{certificatesv1.KubeAPIServerClientSignerName, x509.CertificateRequest{}, certificatesv1.UsageServerAuth, false},
		{certificatesv1.KubeAPIServerClientKubeletSignerName, x509.CertificateRequest{Subject: node}, certificatesv1.UsageClientAuth, true},
		{certificatesv1.KubeAPIServerClientKubeletSignerName, x509.CertificateRequest{}, certificatesv1.UsageClientAuth, false},
		{certificatesv1.KubeletServingSignerName, x509.CertificateRequest{Subject: node, DNSNames: []string{"a"}}, certificatesv1.UsageServerAuth, true},
		{certificatesv1.KubeletServingSignerName, x509.CertificateRequest{Subject: node}, certificatesv1.UsageServerAuth, false},
	} {
		policy, _ := policyOf(c.signer)
		if err := policy.check(&c.parsed, []certificatesv1.KeyUsage{c.usage}); (err == nil) != c.signs {
			t.Errorf("%s for %q and %s: %v", c.signer, c.parsed.Subject, c.usage, err)
		}
	}
}

func TestOnlyApprovedRequestsOfOurSignersAreTouched(t *testing.T) {
	const ours, approved = "spec: {signerName: kubernetes.io/kube-apiserver-client}", "status: {conditions: [{type: Approved}]}"
	for _, c := range []struct{ spec, status, want string }{
		{ours, "", ""},
		{"spec: {signerName: example.com/other}", approved, ""},
		{ours, approved, "update CertificateSigningRequest malformed status"},
	} {
		p, err := Authority{}.plan(plantest.Noon(), plantest.Noon(), plantest.Object[request]("metadata: {name: malformed}", c.spec, c.status))
		plantest.Equal(t, err, nil)
		plantest.Expect(t, p, c.want)
	}
}
