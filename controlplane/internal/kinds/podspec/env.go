package podspec

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
)

const oneFieldOnly = "may not have more than one field specified at a time"

func (c *checker) validateEnv(f *check.Field, container *corev1.Container) {
	for f, env := range check.Each(f.At("env"), container.Env) {
		f.At("name").RequireFormat(env.Name, validation.IsRelaxedEnvVarName)
		if env.ValueFrom != nil {
			c.validateValueFrom(f.At("valueFrom"), env)
		}
	}
	list := f.At("envFrom")
	for f, from := range check.Each(list, container.EnvFrom) {
		f.At("prefix").EmptyOr(from.Prefix, validation.IsRelaxedEnvVarName)
		if from.ConfigMapRef != nil {
			f.At("configMapRef.name").RequireFormat(from.ConfigMapRef.Name, namePrefix)
		}
		if from.SecretRef != nil {
			f.At("secretRef.name").RequireFormat(from.SecretRef.Name, namePrefix)
		}
		list.InvalidIf(from.ConfigMapRef == nil && from.SecretRef == nil, "", "must specify one of: `configMapRef` or `secretRef`")
		list.InvalidIf(from.ConfigMapRef != nil && from.SecretRef != nil, "", oneFieldOnly)
	}
}

// namePrefix is a name that may end in a dash, which envFrom has always let through.
func namePrefix(name string) []string { return apivalidation.NameIsDNSSubdomain(name, true) }

func (c *checker) validateValueFrom(f *check.Field, env *corev1.EnvVar) {
	from := env.ValueFrom
	if from.FieldRef != nil {
		validateFieldRef(f.At("fieldRef"), from.FieldRef, "metadata.name", "metadata.namespace", "metadata.uid", "spec.nodeName",
			"spec.serviceAccountName", "status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs")
	}
	if from.ResourceFieldRef != nil {
		validateResourceRef(f.At("resourceFieldRef"), from.ResourceFieldRef)
	}
	if ref := from.ConfigMapKeyRef; ref != nil {
		validateKeyRef(f.At("configMapKeyRef"), ref.Name, ref.Key)
	}
	if ref := from.SecretKeyRef; ref != nil {
		validateKeyRef(f.At("secretKeyRef"), ref.Name, ref.Key)
	}
	if from.FileKeyRef != nil {
		c.validateFileRef(f.At("fileKeyRef"), from.FileKeyRef)
	}
	switch n := check.Count(from.FieldRef != nil, from.ResourceFieldRef != nil, from.ConfigMapKeyRef != nil,
		from.SecretKeyRef != nil, from.FileKeyRef != nil); {
	case n == 0:
		f.Invalid("", "must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef`, `secretKeyRef` or `fileKeyRef`")
	case env.Value != "":
		f.Invalid("", "may not be specified when `value` is not empty")
	case n > 1:
		f.Invalid("", oneFieldOnly)
	}
}

func validateKeyRef(f *check.Field, name, key string) {
	f.At("name").Is(name, check.DNSSubdomain)
	f.At("key").RequireFormat(key, validation.IsConfigMapKey)
}

func (c *checker) validateFileRef(f *check.Field, ref *corev1.FileKeySelector) {
	f.At("key").RequireFormat(ref.Key, validation.IsRelaxedEnvVarName)
	f.At("path").RequireFormat(ref.Path, check.NoBacksteps)
	f.At("volumeName").RequireFormat(ref.VolumeName, check.DNSLabel)
	switch i := slices.IndexFunc(c.spec.Volumes, func(v corev1.Volume) bool { return v.Name == ref.VolumeName }); {
	case i < 0:
		f.At("volumeName").NotFound(ref.VolumeName)
	case c.spec.Volumes[i].EmptyDir == nil:
		f.At("volumeName").Invalid(ref.VolumeName, "must name an emptyDir volume")
	}
}

// validateFieldRef checks a reference to one label or annotation, or to one of the allowed fields.
func validateFieldRef(f *check.Field, ref *corev1.ObjectFieldSelector, allowed ...string) {
	at := f.At("fieldPath")
	if !at.Require(ref.FieldPath) {
		return
	}
	name, key, subscripted := strings.Cut(ref.FieldPath, "['")
	key, closed := strings.CutSuffix(key, "']")
	switch subscripted = subscripted && closed; {
	case ref.APIVersion != "v1":
		at.Invalid(ref.FieldPath, "error converting fieldPath: unsupported pod version: "+ref.APIVersion)
	case subscripted && name == "metadata.labels":
		f.Is(key, check.LabelKey)
	case subscripted && name == "metadata.annotations":
		f.Is(strings.ToLower(key), check.LabelKey)
	case ref.FieldPath == "spec.host": // the first name of spec.nodeName
		check.OneOf(at, "spec.nodeName", allowed...)
	case podField(ref.FieldPath):
		check.OneOf(at, ref.FieldPath, allowed...)
	default:
		at.Invalid(ref.FieldPath, "error converting fieldPath: field label not supported: "+ref.FieldPath)
	}
}

// podField tells whether the downward API knows a field, though it may not offer it everywhere.
func podField(name string) bool {
	switch name {
	case "metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid",
		"spec.nodeName", "spec.restartPolicy", "spec.serviceAccountName", "spec.schedulerName",
		"status.phase", "status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs":
		return true
	}
	return false
}

func validateResourceRef(f *check.Field, ref *corev1.ResourceFieldSelector) {
	side, name, _ := strings.Cut(ref.Resource, ".")
	hugePages := (side == "limits" || side == "requests") && check.HugePages(corev1.ResourceName(name))
	if !hugePages && !check.RequireOneOf(f.At("resource"), ref.Resource, "limits.cpu", "limits.ephemeral-storage", "limits.memory",
		"requests.cpu", "requests.ephemeral-storage", "requests.memory") {
		return
	}
	divisors := []string{"1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"}
	if name == "cpu" {
		divisors = []string{"1m", "1"}
	}
	if !ref.Divisor.IsZero() && !slices.Contains(divisors, text(ref.Divisor)) {
		f.At("divisor").Invalid(ref.Resource, "the divisor of this resource must be one of "+strings.Join(divisors, ", "))
	}
}
