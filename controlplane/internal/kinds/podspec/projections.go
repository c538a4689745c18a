package podspec

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
)

func validateMode(f *check.Field, mode *int32) {
	if mode != nil && (*mode < 0 || *mode > 0o777) {
		f.Invalid(*mode, "must be a number between 0 and 0777 (octal), both inclusive")
	}
}

// projectedPath is the format of a file in a projected volume, where names that start with ".." are reserved for the kubelet.
func projectedPath(name string) []string {
	problems := check.DescendingPath(name)
	if strings.HasPrefix(name, "..") && !strings.HasPrefix(name, "../") {
		problems = append(problems, "must not start with '..'")
	}
	return problems
}

func validateKeys(source *check.Field, items []corev1.KeyToPath) {
	for f, item := range check.Each(source.At("items"), items) {
		f.At("key").Require(item.Key)
		f.At("path").RequireFormat(item.Path, projectedPath)
		validateMode(f.At("mode"), item.Mode)
		validateID(f.At("user"), item.User)
	}
}

// validateDownwardFiles reports at the source itself, as Kubernetes does.
func validateDownwardFiles(f *check.Field, files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		f.At("path").RequireFormat(file.Path, projectedPath)
		validateMode(f.At("mode"), file.Mode)
		validateID(f.At("user"), file.User)
		switch ref := file.ResourceFieldRef; {
		case file.FieldRef != nil:
			validateFieldRef(f.At("fieldRef"), file.FieldRef, "metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid")
			f.InvalidIf(ref != nil, "resource", "fieldRef and resourceFieldRef can not be specified simultaneously")
		case ref == nil:
			f.Required("one of fieldRef and resourceFieldRef is required")
		case f.At("resourceFieldRef.containerName").Require(ref.ContainerName):
			validateResourceRef(f.At("resourceFieldRef"), ref)
		}
	}
}

func (c *checker) validateProjected(projected *check.Field, source *corev1.ProjectedVolumeSource) {
	validateMode(projected.At("defaultMode"), source.DefaultMode)
	validateID(projected.At("defaultUser"), source.DefaultUser)
	var paths check.Seen[string]
	claim := func(name string) {
		if name != "" && paths.Repeated(name) {
			projected.Invalid(name, "conflicting duplicate paths")
		}
	}
	keys := func(f *check.Field, name string, items []corev1.KeyToPath) {
		f.At("name").Require(name)
		validateKeys(f, items)
		for _, item := range items {
			claim(item.Path)
		}
	}
	for f, s := range check.Each(projected.At("sources"), source.Sources) {
		if s.Secret != nil {
			keys(f.At("secret"), s.Secret.Name, s.Secret.Items)
		}
		if s.ConfigMap != nil {
			keys(f.At("configMap"), s.ConfigMap.Name, s.ConfigMap.Items)
		}
		if s.DownwardAPI != nil {
			validateDownwardFiles(f.At("downwardAPI"), s.DownwardAPI.Items)
			for _, file := range s.DownwardAPI.Items {
				claim(file.Path)
			}
		}
		if token := s.ServiceAccountToken; token != nil {
			c.validateToken(f.At("serviceAccountToken"), token)
			projected.At("path").RequireFormat(token.Path, projectedPath)
		}
		if bundle := s.ClusterTrustBundle; bundle != nil {
			validateTrustBundle(f.At("clusterTrustBundle"), bundle)
			claim(bundle.Path)
		}
		if certificate := s.PodCertificate; certificate != nil {
			validatePodCertificate(f.At("podCertificate"), certificate)
			claim(certificate.CredentialBundlePath)
			claim(certificate.KeyPath)
			claim(certificate.CertificateChainPath)
		}
		f.ForbidIf(check.Count(s.Secret != nil, s.ConfigMap != nil, s.DownwardAPI != nil, s.ServiceAccountToken != nil,
			s.ClusterTrustBundle != nil, s.PodCertificate != nil) > 1, "may not specify more than 1 volume type per source")
	}
}

func (c *checker) validateToken(f *check.Field, token *corev1.ServiceAccountTokenProjection) {
	validateID(f.At("user"), token.User)
	f.ForbidIf(c.isPod && c.spec.ServiceAccountName == "", "must not be specified when serviceAccountName is not set")
	switch seconds := ptr.Deref(token.ExpirationSeconds, 3600); {
	case seconds < 600:
		f.At("expirationSeconds").Invalid(seconds, "may not specify a duration less than 10 minutes")
	case seconds > 1<<32:
		f.At("expirationSeconds").Invalid(seconds, "may not specify a duration larger than 2^32 seconds")
	}
}

func validateTrustBundle(f *check.Field, bundle *corev1.ClusterTrustBundleProjection) {
	validateID(f.At("user"), bundle.User)
	f.At("path").RequireFormat(bundle.Path, projectedPath)
	switch {
	case bundle.Name != nil && bundle.SignerName != nil:
		f.Invalid(bundle, "only one of name and signerName may be used")
	case bundle.Name != nil:
		f.At("name").Require(*bundle.Name)
		f.At("name").Is((*bundle.Name)[strings.LastIndexByte(*bundle.Name, ':')+1:], check.DNSSubdomain)
		f.At("labelSelector").InvalidIf(bundle.LabelSelector != nil, bundle.LabelSelector, "may not be combined with name")
	case bundle.SignerName != nil:
		f.At("signerName").SignerName(*bundle.SignerName)
		f.At("labelSelector").Selector(bundle.LabelSelector)
	default:
		f.Required("one of name and signerName is needed")
	}
}

func validatePodCertificate(f *check.Field, source *corev1.PodCertificateProjection) {
	validateID(f.At("user"), source.User)
	f.At("signerName").SignerName(source.SignerName)
	check.OneOf(f.At("keyType"), source.KeyType, "RSA3072", "RSA4096", "ECDSAP256", "ECDSAP384", "ECDSAP521", "ED25519")
	ValidateCertificateLifetime(f.At("maxExpirationSeconds"), source.MaxExpirationSeconds, source.SignerName)
	ValidateUserAnnotations(f.At("userAnnotations"), source.UserAnnotations)
	f.RequireIf(source.CredentialBundlePath+source.KeyPath+source.CertificateChainPath == "",
		"one of credentialBundlePath, keyPath and certificateChainPath is needed")
	f.At("credentialBundlePath").EmptyOr(source.CredentialBundlePath, projectedPath)
	f.At("keyPath").EmptyOr(source.KeyPath, projectedPath)
	f.At("certificateChainPath").EmptyOr(source.CertificateChainPath, projectedPath)
}

// ValidateCertificateLifetime checks maxExpirationSeconds against the signer's limit.
func ValidateCertificateLifetime(f *check.Field, seconds *int32, signer string) {
	const hour = 3600
	longest := int32(91 * 24 * hour)
	if domain, _, _ := strings.Cut("."+signer, "/"); strings.HasSuffix(domain, ".kubernetes.io") {
		longest = 24 * hour
	}
	if seconds != nil {
		f.InvalidIf(*seconds < hour, *seconds, fmt.Sprintf("if provided, maxExpirationSeconds must be >= %d", hour))
		f.InvalidIf(*seconds > longest, *seconds, fmt.Sprintf("if provided, maxExpirationSeconds must be <= %d", longest))
	}
}

// ValidateUserAnnotations checks what a pod passes on to the signer of its certificate.
func ValidateUserAnnotations(f *check.Field, annotations map[string]string) {
	for key := range annotations {
		f.Add(validation.IsDomainPrefixedKey(f.Path(), strings.ToLower(key))...)
	}
	if apivalidation.ValidateAnnotationsSize(annotations) != nil {
		f.Add(field.TooLong(f.Path(), "", apivalidation.TotalAnnotationSizeLimitB))
	}
}
