package statefulset

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/controllers/internal/controllerref"
	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// splitOrdinal splits "web-3" into "web" and 3. It runs on every pod event, so it does not allocate.
func splitOrdinal(name string) (prefix string, ordinal int, ok bool) {
	dash := strings.LastIndexByte(name, '-')
	digits := name[dash+1:]
	if dash < 0 || digits == "" || (digits[0] == '0' && len(digits) > 1) {
		return "", 0, false
	}
	for _, digit := range []byte(digits) {
		if digit < '0' || digit > '9' || ordinal > math.MaxInt/10-1 {
			return "", 0, false
		}
		ordinal = ordinal*10 + int(digit-'0')
	}
	return name[:dash], ordinal, true
}

func (x *ordinalIndex) podName(ordinal int) string { return x.set.Name + "-" + strconv.Itoa(ordinal) }

// releaseMisnamed releases the pods that the set controls but whose names are not NAME-ORDINAL.
func releaseMisnamed(set *appsv1.StatefulSet, candidates []*corev1.Pod) []reconcile.Write {
	misnamed := slices.DeleteFunc(slices.Clone(candidates), func(pod *corev1.Pod) bool {
		prefix, _, _ := splitOrdinal(pod.Name)
		return prefix == set.Name
	})
	_, writes := controllerref.Claim(set, kind, func(*corev1.Pod) bool { return false }, misnamed)
	return writes
}

func (x *ordinalIndex) createPod(ordinal int) reconcile.Write {
	revision, template := x.history.Latest, &x.set.Spec.Template
	// Without a rollingUpdate block, assume that the pods not updated yet are those with the lowest ordinals.
	notUpdatedYet := x.rolling() && x.set.Spec.UpdateStrategy.RollingUpdate == nil && ordinal < x.start+int(x.byRevision[x.current.Name].notDeleting)
	if ordinal < x.partition || notUpdatedYet {
		revision, template = x.current, x.currentTemplate
	}
	pod := podstate.FromTemplate(template, x.set, kind)
	pod.Name = x.podName(ordinal)
	pod.Labels = withIdentity(pod, ordinal)
	pod.Labels[appsv1.StatefulSetRevisionLabel] = revision.Name
	pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, x.set.Spec.ServiceName
	pod.Spec.Volumes = x.volumes(pod)

	write := reconcile.Create(pod).WithEvent(x.podEvent("Create", pod.Name))
	write.Before = x.claimWrites(ordinal, nil)
	return write
}

func (x *ordinalIndex) deletePod(ordinal int) reconcile.Write {
	pod := x.pods[ordinal]
	return reconcile.Delete(pod).WithEvent(x.podEvent("Delete", pod.Name))
}

func withIdentity(pod *corev1.Pod, ordinal int) map[string]string {
	return labels.Merge(pod.Labels, labels.Set{appsv1.StatefulSetPodNameLabel: pod.Name, appsv1.PodIndexLabel: strconv.Itoa(ordinal)})
}

// updates returns the writes that fix an existing pod's claims and identity labels.
func (x *ordinalIndex) updates(ordinal int, pod *corev1.Pod) []reconcile.Write {
	writes := x.claimWrites(ordinal, pod)
	if podstate.Active(pod) && pod.Labels[appsv1.StatefulSetPodNameLabel] != pod.Name {
		next := *pod
		next.Labels = withIdentity(pod, ordinal)
		writes = append(writes, reconcile.Update(&next).WithEvent(x.podEvent("Update", pod.Name)))
	}
	return writes
}

func (x *ordinalIndex) podEvent(action, pod string) func(kube.Object, error) recorder.Event {
	set := x.set
	return func(_ kube.Object, err error) (none recorder.Event) {
		switch {
		case err == nil:
			return recorder.Normal(set, "Successful"+action, "%s Pod %s in StatefulSet %s successful", eventVerb(action), pod, set.Name)
		case kube.IsStale(err) || workload.IsNamespaceTerminating(err):
			return none
		}
		if claim, failed := errors.AsType[*reconcile.BeforeError](err); failed && claim.Write.Verb == reconcile.VerbCreate {
			err = fmt.Errorf("failed to create PVC %s: %w", claim.Write.Object.GetName(), err)
		}
		return recorder.Warning(set, "Failed"+action, "%s Pod %s in StatefulSet %s failed error: %v", eventVerb(action), pod, set.Name, err)
	}
}

// eventVerb spells the first word of an event, which has no capital in 1.34.
func eventVerb(action string) string {
	if features.Since(35) {
		return action
	}
	return strings.ToLower(action)
}
