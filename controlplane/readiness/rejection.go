package readiness

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/podstate"
)

// rejectedPrefix starts the status message of a pod that its kubelet did not admit.
const rejectedPrefix = "Pod was rejected: "

// rejectionReason matches the reasons of the events with which kubelets reject pods.
var rejectionReason = regexp.MustCompile(`^(OutOf.+|Node(Affinity|Name|Ports|Shutdown)|TaintToleration|PodOS.+|SysctlForbidden|AppArmor|.*AffinityError|UnexpectedAdmissionError|.+NotSupported)$`)

// admitted counts the active pods that a kubelet has admitted.
func admitted(own []*corev1.Pod) (count int) {
	for _, pod := range own {
		if podstate.Active(pod) && pod.Status.StartTime != nil {
			count++
		}
	}
	return count
}

// rejection reports the owner's latest pod that a kubelet rejected. It is not Blocked, because the owner creates
// another pod, and the node may have changed by then.
func (v *view) rejection(owner object, own []*corev1.Pod) Diagnosis {
	var last *corev1.Pod
	for _, pod := range own {
		if pod.Status.Phase == corev1.PodFailed && strings.HasPrefix(pod.Status.Message, rejectedPrefix) &&
			(last == nil || !pod.CreationTimestamp.Before(&last.CreationTimestamp)) {
			last = pod
		}
	}
	if last != nil {
		return rejected(refOf(last), last.Spec.NodeName, last.Status.Reason, strings.TrimPrefix(last.Status.Message, rejectedPrefix))
	}
	// StatefulSets and DaemonSets delete a failed pod, and only its event is left.
	suffix := map[string]string{"StatefulSet": `\d+`, "DaemonSet": `[a-z0-9]{5}`}[refOf(owner).Kind]
	if suffix == "" {
		return Diagnosis{State: Ready}
	}
	podName := regexp.MustCompile(`^` + regexp.QuoteMeta(owner.GetName()) + `-` + suffix + `$`)
	event := v.lastEvent(query{resource: events, namespace: owner.GetNamespace(), fields: "involvedObject.kind=Pod,type=Warning"}, func(event *corev1.Event) bool {
		name := event.InvolvedObject.Name
		return rejectionReason.MatchString(event.Reason) && podName.MatchString(name) && !event.LastTimestamp.Before(new(owner.GetCreationTimestamp())) &&
			!slices.ContainsFunc(own, func(pod *corev1.Pod) bool { return pod.Name == name && pod.Status.StartTime != nil })
	})
	if event == nil {
		return Diagnosis{State: Ready}
	}
	return rejected(Ref{Kind: "Pod", Namespace: event.Namespace, Name: event.InvolvedObject.Name}, event.Source.Host, event.Reason, event.Message)
}

func rejected(pod Ref, node, reason, message string) Diagnosis {
	return newDiagnosis(Progressing, pod, PodRejected, "was rejected by the kubelet of %s%s", cmp.Or(node, "its node"), detail(reason, message))
}
