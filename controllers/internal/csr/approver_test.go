package csr

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/plantest"
)

// kubeletRequest returns a request by system:node:a for a client certificate of that name, in the given organization.
func kubeletRequest(t *testing.T, organization, change string) *request {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	plantest.Equal(t, err, nil)
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{
		Subject: pkix.Name{CommonName: "system:node:a", Organization: []string{organization}},
	}, key)
	plantest.Equal(t, err, nil)
	csr := plantest.Object[request](`{metadata: {name: a}, spec: {signerName: kubernetes.io/kube-apiserver-client-kubelet,
  username: "system:node:a", usages: [digital signature, client auth]}}`, change)
	csr.Spec.Request = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})
	return csr
}

func TestApproval(t *testing.T) {
	const (
		nodes     = "system:nodes"
		both      = "selfnodeclient nodeclient"
		bootstrap = "spec: {username: bootstrap}"
		renewed   = "Auto approving self kubelet client certificate after SubjectAccessReview."
		issued    = "Auto approving kubelet client certificate after SubjectAccessReview."
	)
	for _, c := range []struct{ name, organization, change, granted, want string }{
		{"a node renews its own certificate", nodes, "", both, renewed},
		{"nodeclient covers a renewal", nodes, "", "nodeclient", issued},
		{"a bootstrap user needs nodeclient", nodes, bootstrap, "nodeclient", issued},
		{"selfnodeclient covers no other name", nodes, bootstrap, "selfnodeclient", ""},
		{"no permission", nodes, "", "", ""},
		{"another organization", "system:masters", "", both, ""},
		{"another usage", nodes, "spec: {usages: [client auth, server auth]}", both, ""},
		{"another signer", nodes, "spec: {signerName: kubernetes.io/kube-apiserver-client}", both, ""},
		{"already denied", nodes, "status: {conditions: [{type: Denied}]}", both, ""},
		{"already approved", nodes, "status: {conditions: [{type: Approved}]}", both, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			p, err := planApproval(kubeletRequest(t, c.organization, c.change), func(review *authorizationv1.SubjectAccessReview) (bool, error) {
				return slices.Contains(strings.Fields(c.granted), review.Spec.ResourceAttributes.Subresource), nil
			})
			plantest.Equal(t, err, nil)
			if c.want == "" {
				plantest.Expect(t, p, "")
				return
			}
			plantest.Expect(t, p, "update CertificateSigningRequest a approval")
			plantest.Equal(t, plantest.Written[*request](p)[0].Status.Conditions, []certificatesv1.CertificateSigningRequestCondition{
				{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: "AutoApproved", Message: c.want},
			})
		})
	}
}

func TestReviewIsOfTheAuthorAndItsFailureApprovesNothing(t *testing.T) {
	csr := kubeletRequest(t, "system:nodes", `spec: {username: bootstrap, uid: "7", groups: [joiners], extra: {scope: [east]}}`)
	unavailable := errors.New("unavailable")
	p, err := planApproval(csr, func(review *authorizationv1.SubjectAccessReview) (bool, error) {
		plantest.Equal(t, review.Spec, plantest.Object[authorizationv1.SubjectAccessReview](`spec: {user: bootstrap, uid: "7", groups: [joiners], extra: {scope: [east]},
  resourceAttributes: {verb: create, group: certificates.k8s.io, version: "*", resource: certificatesigningrequests, subresource: nodeclient}}`).Spec)
		return false, unavailable
	})
	plantest.Equal(t, errors.Is(err, unavailable), true)
	plantest.Expect(t, p, "")
}
