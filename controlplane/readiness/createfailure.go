package readiness

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/minicp-dev/minicp/internal/podstate"
)

var (
	overQuota           = regexp.MustCompile(`exceeded quota: ([^,]+), requested: (\S+), used:`)
	rejectedByAdmission = regexp.MustCompile(`is forbidden|is invalid|denied (the )?request`)
	// Admission gives these errors only until a controller catches up.
	transientRejection = regexp.MustCompile(`status unknown for quota|serviceaccount "[^"]*" not found`)
)

func (v *view) lastEvent(q query, match func(*corev1.Event) bool) (last *corev1.Event) {
	v.optionally(func() {
		for _, event := range list[*corev1.Event](v, q) {
			if match(event) && (last == nil || cmp.Or(event.LastTimestamp.Compare(last.LastTimestamp.Time),
				cmp.Compare(len(event.ResourceVersion), len(last.ResourceVersion)), cmp.Compare(event.ResourceVersion, last.ResourceVersion)) > 0) {
				last = event
			}
		}
	})
	return last
}

// lastCreateFailure returns the message of owner's latest failed-create event that contains mention. It returns "" if a
// create has succeeded since.
func (v *view) lastCreateFailure(owner object, mention string) string {
	q := query{resource: events, namespace: owner.GetNamespace(), fields: "involvedObject.kind=" + refOf(owner).Kind}
	last := v.lastEvent(q, func(event *corev1.Event) bool {
		return event.InvolvedObject.UID == owner.GetUID() && slices.Contains([]string{"FailedCreate", "FailedBinding", "FailedResourceClaimCreation"}, event.Reason) &&
			strings.Contains(event.Message, mention)
	})
	if last == nil || v.lastEvent(q, func(event *corev1.Event) bool {
		return event.InvolvedObject.UID == owner.GetUID() && event.Reason == "SuccessfulCreate" && event.LastTimestamp.After(last.LastTimestamp.Time)
	}) != nil {
		return ""
	}
	return last.Message
}

// createFailure diagnoses the error that a controller got for a create. The message may be old, so a quota that it
// names is checked again.
func (v *view) createFailure(owner object, message string) Diagnosis {
	ref := refOf(owner)
	if match := overQuota.FindStringSubmatch(message); match != nil {
		return v.quota(ref.Namespace, match[1], match[2])
	}
	switch {
	case message == "" || transientRejection.MatchString(message):
		return ready(ref, "")
	case strings.Contains(message, "failed quota:"):
		return blocked(ref, QuotaExceeded, "%s", message)
	case rejectedByAdmission.MatchString(message), strings.Contains(message, "has only simulated pods") && !v.serverKind().Lenient:
		return blocked(ref, CreateRefused, "%s", message)
	}
	return progressing(ref, "%s", message)
}

func (v *view) quota(namespace, name, requested string) Diagnosis {
	quota := get[*corev1.ResourceQuota](v, quotas, namespace, name)
	if quota == nil {
		return Diagnosis{State: Ready}
	}
	for item := range strings.SplitSeq(requested, ",") {
		key, text, _ := strings.Cut(item, "=")
		hard, limited := quota.Spec.Hard[corev1.ResourceName(key)]
		total, err := resource.ParseQuantity(text)
		used := quota.Status.Used[corev1.ResourceName(key)]
		if total.Add(used); err != nil || !limited || total.Cmp(hard) <= 0 {
			continue
		}
		d := blocked(refOf(quota), QuotaExceeded, "allows %s=%s, of which %s is used, and %s more is needed", key, &hard, &used, text)
		if slices.ContainsFunc(list[*corev1.Pod](v, query{resource: pods, namespace: namespace}), willReleaseQuota) {
			d.State = Progressing
		}
		return d
	}
	return Diagnosis{State: Ready}
}

// willReleaseQuota reports whether a pod is expected to end, and so free its share of a quota.
func willReleaseQuota(pod *corev1.Pod) bool {
	return podstate.Terminating(pod) || (pod.Status.Phase == corev1.PodRunning && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways)
}
