package certificates

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/podspec"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
)

// TrustBundles declares ClusterTrustBundle.
func TrustBundles() registry.Declaration {
	type T = *v1.ClusterTrustBundle
	return registry.Kind[T]{
		GroupVersion: v1.SchemeGroupVersion, Plural: "clustertrustbundles", Name: check.PathSegmentName, ResourceVersionRequired: true,
		Needs: registry.ServedFrom(37, features.ClusterTrustBundle),
		Validate: func(root *check.Field, bundle T) {
			prefix := ""
			if signer := bundle.Spec.SignerName; signer != "" {
				root.At("spec.signerName").SignerName(signer)
				prefix = strings.ReplaceAll(signer, "/", ":") + ":"
			}
			name, prefixed := strings.CutPrefix(bundle.Name, prefix)
			root.At("metadata.name").InvalidIf(bundle.Name != "" && (!prefixed || check.DNSSubdomain(name) != nil), bundle.Name, fmt.Sprintf("must be %q followed by a DNS subdomain", prefix))
			f := root.At("spec.trustBundle")
			f.MaxLength(len(bundle.Spec.TrustBundle), 1<<20)
			var seen check.Seen[string]
			for i, certificate := range parseCertificates(f, []byte(bundle.Spec.TrustBundle)) {
				f.InvalidIf(!certificate.IsCA || seen.Repeated(string(certificate.Raw)), "<certificate data>", fmt.Sprintf("entry %d is no CA, or is there twice", i))
			}
		},
		ValidateUpdate: func(root *check.Field, bundle, old T) {
			root.At("spec.signerName").Immutable(bundle.Spec.SignerName, old.Spec.SignerName)
		},
		Fields:  map[string]func(T) string{"spec.signerName": func(bundle T) string { return bundle.Spec.SignerName }},
		Columns: []registry.Column[T]{registry.Text("SignerName", func(bundle T) string { return cmp.Or(bundle.Spec.SignerName, cell.None) })},
	}
}

// PodRequests declares PodCertificateRequest.
func PodRequests() registry.Declaration {
	type T = *v1.PodCertificateRequest
	signer, pod, node := func(r T) string { return r.Spec.SignerName }, func(r T) string { return r.Spec.PodName }, func(r T) string { return string(r.Spec.NodeName) }
	return registry.Kind[T]{
		GroupVersion: v1.SchemeGroupVersion, Plural: "podcertificaterequests", Namespaced: true, ResourceVersionRequired: true,
		Needs:   registry.ServedFrom(37, features.PodCertificateRequest),
		Default: func(r T) { fill.Nil(&r.Spec.MaxExpirationSeconds, 86400) },
		ValidateCreate: func(root *check.Field, r T) {
			f, spec := root.At("spec"), &r.Spec
			f.At("signerName").SignerName(spec.SignerName)
			for i, name := range []string{spec.PodName, spec.ServiceAccountName, node(r)} {
				of, uid := []string{"pod", "serviceAccount", "node"}[i], []types.UID{spec.PodUID, spec.ServiceAccountUID, spec.NodeUID}[i]
				f.At(of+"Name").Is(name, check.DNSSubdomain)
				f.At(of+"UID").InvalidIf(uid == "", uid, "must not be empty")
			}
			podspec.ValidateCertificateLifetime(f.At("maxExpirationSeconds"), spec.MaxExpirationSeconds, spec.SignerName)
			podspec.ValidateUserAnnotations(f.At("unverifiedUserAnnotations"), spec.UnverifiedUserAnnotations)
			if len(spec.StubPKCS10Request) == 0 {
				f.Invalid(field.OmitValueType{}, "stubPKCS10Request must be set")
			} else if err := checkSignature(spec.StubPKCS10Request); err != nil {
				f.At("stubPKCS10Request").Invalid(field.OmitValueType{}, err.Error())
			}
		},
		ValidateUpdate: func(root *check.Field, r, old T) { root.At("spec").Immutable(r.Spec, old.Spec) },
		Spec:           registry.At(func(r T) *v1.PodCertificateRequestSpec { return &r.Spec }),
		Status: &registry.Status[T]{
			At: registry.At(func(r T) *v1.PodCertificateRequestStatus { return &r.Status }), ResetMetadata: true,
			Validate: validatePodRequestStatus,
		},
		Fields: map[string]func(T) string{"spec.signerName": signer, "spec.podName": pod, "spec.nodeName": node},
		Columns: []registry.Column[T]{
			registry.Text("PodName", pod), registry.Text("ServiceAccountName", func(r T) string { return r.Spec.ServiceAccountName }),
			registry.Text("NodeName", node), registry.Text("SignerName", signer), registry.Text("State", outcome),
			registry.Text("UnverifiedUserAnnotations", func(r T) string { return labels.FormatLabels(r.Spec.UnverifiedUserAnnotations) }),
		},
	}
}

func validatePodRequestStatus(root *check.Field, r, old *v1.PodCertificateRequest) {
	f := root.At("status")
	f.At("conditions").Conditions(r.Status.Conditions)
	decided := false
	for i, condition := range r.Status.Conditions {
		// Kubernetes writes this path with a dot before the index.
		if at := f.At(fmt.Sprintf("conditions.[%d]", i)); check.OneOf(at.At("type"), condition.Type, "Issued", "Denied", "Failed") {
			at.At("type").InvalidIf(decided, condition.Type, "there may be only one of Issued, Denied and Failed")
			check.OneOf(at.At("status"), condition.Status, metav1.ConditionTrue)
			decided = true
		}
	}
	switch {
	case len(root.Errors()) > 0:
	case outcome(old) != "Pending":
		f.Immutable(r.Status, old.Status)
	case outcome(r) == "Issued":
		validateIssued(f, r)
	default:
		f.InvalidIf(check.Differ(r.Status, v1.PodCertificateRequestStatus{Conditions: r.Status.Conditions}), field.OmitValueType{},
			"only conditions may be set unless the certificate is issued")
	}
}

// validateIssued compares the leaf certificate with the request's key, and with the times in its status.
func validateIssued(f *check.Field, r *v1.PodCertificateRequest) {
	status := &r.Status
	chain := parseCertificates(f.At("certificateChain"), []byte(status.CertificateChain))
	f.At("notBefore").RequireIf(status.NotBefore == nil, "")
	f.At("notAfter").RequireIf(status.NotAfter == nil, "")
	f.At("beginRefreshAt").RequireIf(status.BeginRefreshAt == nil, "")
	request, err := x509.ParseCertificateRequest(r.Spec.StubPKCS10Request)
	if err != nil || len(f.Errors()) > 0 {
		return
	}
	const shown, margin = "<certificate data>", 10 * time.Minute
	leaf, refresh := chain[0], status.BeginRefreshAt.Time
	lifetime, longest := leaf.NotAfter.Sub(leaf.NotBefore), time.Duration(ptr.Deref(r.Spec.MaxExpirationSeconds, 0))*time.Second
	f.At("certificateChain").InvalidIf(!bytes.Equal(leaf.RawSubjectPublicKeyInfo, request.RawSubjectPublicKeyInfo), shown,
		"leaf certificate was not issued to the requested public key")
	f.At("certificateChain").InvalidIf(lifetime < time.Hour || lifetime > longest, shown, "leaf certificate must be valid for between an hour and spec.maxExpirationSeconds")
	f.At("notBefore").InvalidIf(!status.NotBefore.Time.Equal(leaf.NotBefore), status.NotBefore, "must be that of the leaf certificate")
	f.At("notAfter").InvalidIf(!status.NotAfter.Time.Equal(leaf.NotAfter), status.NotAfter, "must be that of the leaf certificate")
	f.At("beginRefreshAt").InvalidIf(refresh.Before(leaf.NotBefore.Add(margin)) || refresh.After(leaf.NotAfter.Add(-margin)), status.BeginRefreshAt,
		"must be at least 10 minutes after notBefore and before notAfter")
}

func outcome(r *v1.PodCertificateRequest) string {
	for _, final := range []string{"Issued", "Denied", "Failed"} {
		if meta.IsStatusConditionTrue(r.Status.Conditions, final) {
			return final
		}
	}
	return "Pending"
}
