package volume

import (
	"regexp"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
)

// ValidateHealth checks what a driver reports of a volume, in the status of a claim or a pod.
func ValidateHealth(f *check.Field, conditions []corev1.VolumeHealthCondition) {
	f.MaxItems(len(conditions), 16)
	var seen check.Seen[corev1.VolumeHealthCondition]
	for f, c := range check.Each(f, conditions) {
		seen.Unique(f, corev1.VolumeHealthCondition{Status: c.Status, Reason: c.Reason})
		check.RequireOneOf(f.At("status"), c.Status, corev1.VolumeHealthDataLoss, corev1.VolumeHealthDegraded, corev1.VolumeHealthInaccessible)
		ValidateHealthText(f, c.Reason, c.Message)
	}
}

var reasonPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z]([\w,:]*\w)?$`) })

// ValidateHealthText checks the reason and the message of the health condition at f.
func ValidateHealthText(f *check.Field, reason, message string) {
	if f := f.At("reason"); f.Require(reason) && f.MaxLength(len(reason), 256) {
		f.InvalidIf(!reasonPattern().MatchString(reason), reason, "must be a CamelCase word")
	}
	f.At("message").MaxLength(len(message), 1024)
}
