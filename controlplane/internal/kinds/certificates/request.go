// Package certificates declares the kinds of certificates.k8s.io.
package certificates

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

type signingRequest = v1.CertificateSigningRequest

// SigningRequests declares CertificateSigningRequest.
func SigningRequests() registry.Declaration {
	type T = *signingRequest
	signer := func(csr T) string { return csr.Spec.SignerName }
	return registry.Kind[T]{
		GroupVersion: v1.SchemeGroupVersion, Plural: "certificatesigningrequests", ShortNames: []string{"csr"}, Name: check.PathSegmentName,
		PrepareCreate: recordRequester, PrepareUpdate: func(_ registry.Request, csr, old T) { csr.Spec = old.Spec },
		ValidateCreate: validateRequest, ResetFields: []string{"spec"},
		Spec: registry.At(func(csr T) *v1.CertificateSigningRequestSpec { return &csr.Spec }),
		Status: &registry.Status[T]{
			At: registry.At(func(csr T) *v1.CertificateSigningRequestStatus { return &csr.Status }),
			Prepare: func(request registry.Request, csr, old T) {
				// Decisions go through the approval subresource, which has a permission of its own.
				if check.Differ(decisions(csr), decisions(old)) {
					csr.Status.Conditions = append(slices.DeleteFunc(csr.Status.Conditions, isDecision), decisions(old)...)
				}
				setConditionTimes(request, csr, old)
			},
			Validate: validateRequestStatus, ResetFields: []string{"status.conditions"},
		},
		Fields: map[string]func(T) string{"spec.signerName": signer},
		Columns: []registry.Column[T]{
			registry.Age[T](),
			registry.Text("SignerName", signer),
			registry.Text("Requestor", func(csr T) string { return csr.Spec.Username }),
			registry.Text("RequestedDuration", func(csr T) string {
				if seconds := csr.Spec.ExpirationSeconds; seconds != nil {
					return duration.HumanDuration(time.Duration(*seconds) * time.Second)
				}
				return cell.None
			}),
			registry.Text("Condition", requestState),
		},
		Storages: func(_ *registry.Host, store *registry.Store[T]) map[string]rest.Storage {
			return map[string]rest.Storage{"approval": store.Subresource(registry.UpdateRules[T]{
				Prepare: func(request registry.Request, csr, old T) {
					csr.Spec, csr.Status.Certificate = old.Spec, old.Status.Certificate
					setConditionTimes(request, csr, old)
				},
				Validate: validateRequestStatus, ResetFields: []string{"spec", "status.certificate"},
			})}
		},
	}
}

func recordRequester(request registry.Request, csr *signingRequest) {
	spec := &csr.Spec
	spec.Username, spec.UID, spec.Groups, spec.Extra = "", "", nil, nil
	if user, known := apirequest.UserFrom(request); known {
		spec.Username, spec.UID, spec.Groups = user.GetName(), user.GetUID(), user.GetGroups()
		for key, values := range user.GetExtra() {
			fill.Key(&spec.Extra, key, values)
		}
	}
}

func isDecision(c v1.CertificateSigningRequestCondition) bool {
	return c.Type == v1.CertificateApproved || c.Type == v1.CertificateDenied
}

func decisions(csr *signingRequest) []v1.CertificateSigningRequestCondition {
	return slices.DeleteFunc(slices.Clone(csr.Status.Conditions), func(c v1.CertificateSigningRequestCondition) bool { return !isDecision(c) })
}

func hasCondition(csr *signingRequest, kind v1.RequestConditionType) bool {
	return slices.ContainsFunc(csr.Status.Conditions, func(c v1.CertificateSigningRequestCondition) bool { return c.Type == kind })
}

func setConditionTimes(request registry.Request, csr, old *signingRequest) {
	now := metav1.NewTime(request.Host.Now())
	for i := range csr.Status.Conditions {
		c := &csr.Status.Conditions[i]
		for _, before := range old.Status.Conditions {
			if before.Type == c.Type && before.Status == c.Status {
				fill.Zero(&c.LastTransitionTime, before.LastTransitionTime)
			}
		}
		fill.Zero(&c.LastTransitionTime, now)
		fill.Zero(&c.LastUpdateTime, now)
	}
}

func requestState(csr *signingRequest) string {
	state := "Pending"
	if made := decisions(csr); len(made) > 0 {
		state = string(made[0].Type)
	}
	if hasCondition(csr, v1.CertificateFailed) {
		state += ",Failed"
	}
	if len(csr.Status.Certificate) > 0 {
		state += ",Issued"
	}
	return state
}

func checkSignature(der []byte) error {
	request, err := x509.ParseCertificateRequest(der)
	if err != nil {
		return err
	}
	return request.CheckSignature()
}

func validateRequest(root *check.Field, csr *signingRequest) {
	f, spec := root.At("spec"), &csr.Spec
	if block, _ := pem.Decode(spec.Request); block == nil || block.Type != "CERTIFICATE REQUEST" {
		f.At("request").Invalid(spec.Request, "PEM block type must be CERTIFICATE REQUEST")
	} else if err := checkSignature(block.Bytes); err != nil {
		f.At("request").Invalid(spec.Request, err.Error())
	}
	f.At("signerName").SignerName(spec.SignerName)
	f.At("signerName").InvalidIf(spec.SignerName == "kubernetes.io/legacy-unknown", spec.SignerName, "the legacy signerName is not allowed via this API version")
	f.At("expirationSeconds").InvalidIf(ptr.Deref(spec.ExpirationSeconds, 600) < 600, spec.ExpirationSeconds, "may not specify a duration less than 600 seconds (10 minutes)")
	f.At("usages").RequireIf(len(spec.Usages) == 0, "")
	var seen check.Seen[v1.KeyUsage]
	for f, usage := range check.Each(f.At("usages"), spec.Usages) {
		check.OneOf(f, *usage, v1.UsageAny, v1.UsageCertSign, v1.UsageClientAuth, v1.UsageCodeSigning, v1.UsageContentCommitment, v1.UsageCRLSign,
			v1.UsageDataEncipherment, v1.UsageDecipherOnly, v1.UsageDigitalSignature, v1.UsageEmailProtection, v1.UsageEncipherOnly,
			v1.UsageIPsecEndSystem, v1.UsageIPsecTunnel, v1.UsageIPsecUser, v1.UsageKeyAgreement, v1.UsageKeyEncipherment, v1.UsageMicrosoftSGC,
			v1.UsageNetscapeSGC, v1.UsageOCSPSigning, v1.UsageSMIME, v1.UsageServerAuth, v1.UsageSigning, v1.UsageTimestamping)
		seen.Unique(f, *usage)
	}
}

func validateRequestStatus(root *check.Field, csr, old *signingRequest) {
	root.At("metadata.finalizers").Finalizers(csr.Finalizers)
	list := root.At("status.conditions")
	var seen check.Seen[v1.RequestConditionType]
	for f, c := range check.Each(list, csr.Status.Conditions) {
		f.At("type").Require(string(c.Type))
		seen.Unique(f.At("type"), c.Type)
		f.At("type").InvalidIf(isDecision(*c) && seen.Has(v1.CertificateApproved) && seen.Has(v1.CertificateDenied), c.Type,
			"Approved and Denied conditions are mutually exclusive")
		if isDecision(*c) || c.Type == v1.CertificateFailed {
			check.RequireOneOf(f.At("status"), c.Status, corev1.ConditionTrue)
		} else {
			check.RequireOneOf(f.At("status"), c.Status, corev1.ConditionFalse, corev1.ConditionTrue, corev1.ConditionUnknown)
		}
	}
	for _, final := range []v1.RequestConditionType{v1.CertificateApproved, v1.CertificateDenied, v1.CertificateFailed} {
		list.ForbidIf(hasCondition(old, final) && !seen.Has(final), fmt.Sprintf("updates may not remove a condition of type %q", final))
	}
	if f := root.At("status.certificate"); !bytes.Equal(csr.Status.Certificate, old.Status.Certificate) {
		f.ForbidIf(len(old.Status.Certificate) > 0, "updates may not modify existing certificate content")
		if len(csr.Status.Certificate) > 0 {
			parseCertificates(f, csr.Status.Certificate)
		}
	}
}

// parseCertificates checks that PEM data holds certificates and nothing else.
func parseCertificates(f *check.Field, data []byte) (all []*x509.Certificate) {
	const shown = "<certificate data>"
	for block, more := pem.Decode(data); block != nil; block, more = pem.Decode(more) {
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil || block.Type != "CERTIFICATE" || len(block.Headers) > 0 {
			f.Invalid(shown, fmt.Sprintf("PEM block %d is not a certificate without headers", len(all)))
			return nil
		}
		all = append(all, certificate)
	}
	f.InvalidIf(len(all) == 0, shown, "must contain at least one CERTIFICATE PEM block")
	return all
}
