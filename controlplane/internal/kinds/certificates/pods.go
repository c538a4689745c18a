package certificates

import (
	"cmp"
	"fmt"
	"strings"

	v1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/podspec"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// TrustBundles declares ClusterTrustBundle.
func TrustBundles() registry.Declaration {
	type T = *v1.ClusterTrustBundle
	return registry.Kind[T]{
		GroupVersion: v1.SchemeGroupVersion, Plural: "clustertrustbundles", Name: check.PathSegmentName, ResourceVersionRequired: true,
		Validate: func(root *check.Field, bundle T) {
			prefix := ""
			if signer := bundle.Spec.SignerName; signer != "" {
				root.At("spec.signerName").SignerName(signer)
				prefix = strings.ReplaceAll(signer, "/", ":") + ":"
			}
			name, prefixed := strings.CutPrefix(bundle.Name, prefix)
			root.At("metadata.name").InvalidIf(!prefixed || check.DNSSubdomain(name) != nil, bundle.Name, fmt.Sprintf("must be %q followed by a DNS subdomain", prefix))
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
		Default: func(r T) { fill.Nil(&r.Spec.MaxExpirationSeconds, 86400) },
		ValidateCreate: func(root *check.Field, r T) {
			f, spec := root.At("spec"), &r.Spec
			f.At("signerName").SignerName(spec.SignerName)
			for i, name := range []string{spec.PodName, spec.ServiceAccountName, node(r)} {
				of, uid := []string{"pod", "serviceAccount", "node"}[i], []types.UID{spec.PodUID, spec.ServiceAccountUID, spec.NodeUID}[i]
				f.At(of+"Name").Is(name, check.DNSSubdomain)
				f.At(of + "UID").Require(string(uid))
			}
			podspec.ValidateCertificateLifetime(f.At("maxExpirationSeconds"), spec.MaxExpirationSeconds, spec.SignerName)
			podspec.ValidateUserAnnotations(f.At("unverifiedUserAnnotations"), spec.UnverifiedUserAnnotations)
			if err := checkSignature(spec.StubPKCS10Request); err != nil {
				f.At("stubPKCS10Request").Invalid(field.OmitValueType{}, err.Error())
			}
		},
		ValidateUpdate: func(root *check.Field, r, old T) { root.At("spec").Immutable(r.Spec, old.Spec) },
		Spec:           registry.At(func(r T) *v1.PodCertificateRequestSpec { return &r.Spec }),
		Status: &registry.Status[T]{
			At: registry.At(func(r T) *v1.PodCertificateRequestStatus { return &r.Status }), ResetMetadata: true,
			Validate: func(root *check.Field, r, old T) {
				root.At("status.conditions").Conditions(r.Status.Conditions)
				if outcome(old) != "Pending" {
					root.At("status").Immutable(r.Status, old.Status)
				} else if outcome(r) == "Issued" {
					parseCertificates(root.At("status.certificateChain"), []byte(r.Status.CertificateChain))
					root.At("status.notBefore").RequireIf(r.Status.NotBefore == nil, "")
					root.At("status.notAfter").RequireIf(r.Status.NotAfter == nil, "")
					root.At("status.beginRefreshAt").RequireIf(r.Status.BeginRefreshAt == nil, "")
				}
			},
		},
		Fields: map[string]func(T) string{"spec.signerName": signer, "spec.podName": pod, "spec.nodeName": node},
		Columns: []registry.Column[T]{
			registry.Text("PodName", pod), registry.Text("ServiceAccountName", func(r T) string { return r.Spec.ServiceAccountName }),
			registry.Text("NodeName", node), registry.Text("SignerName", signer), registry.Text("State", outcome),
		},
	}
}

func outcome(r *v1.PodCertificateRequest) string {
	for _, final := range []string{"Issued", "Denied", "Failed"} {
		if meta.IsStatusConditionTrue(r.Status.Conditions, final) {
			return final
		}
	}
	return "Pending"
}
