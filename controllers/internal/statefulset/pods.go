package statefulset

import (
	"math"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/controllers/internal/controllerref"
	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// splitOrdinal splits "web-3" into "web" and 3. It runs on every pod event, so it does not allocate.
func splitOrdinal(name string) (stem string, ordinal int, ok bool) {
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

func (r *roster) podName(ordinal int) string { return r.set.Name + "-" + strconv.Itoa(ordinal) }

// releaseMisnamed releases the pods that the set controls but whose names are not NAME-ORDINAL.
func releaseStrays(set *appsv1.StatefulSet, candidates []*corev1.Pod) []reconcile.Write {
	strays := slices.DeleteFunc(slices.Clone(candidates), func(pod *corev1.Pod) bool {
		stem, _, _ := splitOrdinal(pod.Name)
		return stem == set.Name
	})
	_, writes := controllerref.Claim(set, kind, func(*corev1.Pod) bool { return false }, strays)
	return writes
}

func (r *roster) createPod(ordinal int) reconcile.Write {
	revision, template := r.history.Latest, &r.set.Spec.Template
	// Without a rollingUpdate block, assume that the pods not updated yet are those with the lowest ordinals.
	unreached := r.rolling() && r.set.Spec.UpdateStrategy.RollingUpdate == nil && ordinal < r.start+int(r.byRevision[r.current.Name].staying)
	if ordinal < r.partition || unreached {
		revision, template = r.current, r.currentTemplate
	}
	pod := podstate.FromTemplate(template, r.set, kind)
	pod.Name = r.podName(ordinal)
	pod.Labels = withIdentity(pod, ordinal)
	pod.Labels[appsv1.StatefulSetRevisionLabel] = revision.Name
	pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, r.set.Spec.ServiceName
	pod.Spec.Volumes = r.volumes(pod)

	write := reconcile.Create(pod).Reported(r.reporter("create", "Create", pod.Name))
	write.First = r.claimWrites(ordinal, nil)
	return write
}

func (r *roster) deletePod(ordinal int) reconcile.Write {
	pod := r.pods[ordinal]
	return reconcile.Delete(pod).Reported(r.reporter("delete", "Delete", pod.Name))
}

func withIdentity(pod *corev1.Pod, ordinal int) map[string]string {
	return labels.Merge(pod.Labels, labels.Set{appsv1.StatefulSetPodNameLabel: pod.Name, appsv1.PodIndexLabel: strconv.Itoa(ordinal)})
}

// updates returns the writes that fix an existing pod's claims and identity labels.
func (r *roster) repairs(ordinal int, pod *corev1.Pod) []reconcile.Write {
	writes := r.claimWrites(ordinal, pod)
	if podstate.Active(pod) && pod.Labels[appsv1.StatefulSetPodNameLabel] != pod.Name {
		next := *pod
		next.Labels = withIdentity(pod, ordinal)
		writes = append(writes, reconcile.Update(&next).Reported(r.reporter("update", "Update", pod.Name)))
	}
	return writes
}

func (r *roster) reporter(verb, reason, pod string) func(kube.Object, error) recorder.Event {
	set := r.set
	return func(_ kube.Object, err error) (none recorder.Event) {
		switch {
		case err == nil:
			return recorder.Normal(set, "Successful"+reason, "%s Pod %s in StatefulSet %s successful", verb, pod, set.Name)
		case kube.IsStale(err) || workload.NamespaceIsEnding(err):
			return none
		}
		return recorder.Warning(set, "Failed"+reason, "%s Pod %s in StatefulSet %s failed error: %v", verb, pod, set.Name, err)
	}
}
