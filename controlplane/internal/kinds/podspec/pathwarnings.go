package podspec

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// volumeFile is a file that a volume projects, and the source that it comes from.
type volumeFile struct{ path, kind, name string }

func (f volumeFile) source() string {
	if f.name == "" {
		return f.kind
	}
	return fmt.Sprintf("%s %q", f.kind, f.name)
}

// overlappingPaths warns of two files with one path, or of a file whose path is a directory of another's.
func (w *warner) overlappingPaths(v *corev1.Volume) {
	files := volumeFiles(v)
	for i, file := range files {
		for _, other := range files[:i] {
			switch {
			case !within(file.path, other.path) && !within(other.path, file.path):
			case v.Projected != nil:
				w.warnings = append(w.warnings, fmt.Sprintf("volume %q (Projected): overlapping paths: %q (%s) with %q (%s)",
					v.Name, file.path, file.source(), other.path, other.source()))
			default:
				w.warnings = append(w.warnings, fmt.Sprintf("volume %q (%s): overlapping paths: %q with %q", v.Name, file.source(), file.path, other.path))
			}
		}
	}
}

func within(path, parent string) bool {
	rest, found := strings.CutPrefix(path, parent)
	return found && (rest == "" || rest[0] == '/')
}

func volumeFiles(v *corev1.Volume) (files []volumeFile) {
	add := func(path, kind, name string) {
		if path != "" {
			files = append(files, volumeFile{strings.TrimRight(path, "/"), kind, name})
		}
	}
	keys := func(items []corev1.KeyToPath, kind, name string) {
		for _, item := range items {
			add(item.Path, kind, name)
		}
	}
	downward := func(items []corev1.DownwardAPIVolumeFile) {
		for _, item := range items {
			add(item.Path, "DownwardAPI", "")
		}
	}
	switch {
	case v.ConfigMap != nil:
		keys(v.ConfigMap.Items, "ConfigMap", v.ConfigMap.Name)
	case v.Secret != nil:
		keys(v.Secret.Items, "Secret", v.Secret.SecretName)
	case v.DownwardAPI != nil:
		downward(v.DownwardAPI.Items)
	}
	for _, s := range ptr.Deref(v.Projected, corev1.ProjectedVolumeSource{}).Sources {
		switch {
		case s.ConfigMap != nil:
			keys(s.ConfigMap.Items, "ConfigMap", s.ConfigMap.Name)
		case s.Secret != nil:
			keys(s.Secret.Items, "Secret", s.Secret.Name)
		case s.DownwardAPI != nil:
			downward(s.DownwardAPI.Items)
		case s.ServiceAccountToken != nil:
			add(s.ServiceAccountToken.Path, "ServiceAccountToken", "")
		case s.ClusterTrustBundle != nil:
			add(s.ClusterTrustBundle.Path, "ClusterTrustBundle", ptr.Deref(cmp.Or(s.ClusterTrustBundle.Name, s.ClusterTrustBundle.SignerName), ""))
		case s.PodCertificate != nil:
			add(s.PodCertificate.CredentialBundlePath, "PodCertificate credential bundle", "")
			add(s.PodCertificate.KeyPath, "PodCertificate key", "")
			add(s.PodCertificate.CertificateChainPath, "PodCertificate chain", "")
		}
	}
	return files
}
