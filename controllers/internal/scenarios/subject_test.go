package scenarios

import (
	"fmt"
	"math/rand/v2"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/podstate"
)

const nodes = 4

// subject is a workload of the property test, with what it has promised.
type subject struct {
	kind, name         string
	strategy           string
	surge, unavailable int
	ordered, recreates bool

	replicas, version int
	stuck             bool

	// Of the present round:
	most, deleted int
	resized       bool
}

func newSubjects(random *rand.Rand) []*subject {
	surge, unavailable := random.IntN(3), random.IntN(3)
	if surge == 0 {
		unavailable++
	}
	parallel, daemonSurge := 1+random.IntN(3), random.IntN(2)
	limits := "{rollingUpdate: {maxSurge: %d, maxUnavailable: %d}}"
	return []*subject{
		{kind: "Deployment", name: "rolling", replicas: 5, surge: surge, unavailable: unavailable, strategy: fmt.Sprintf("strategy: "+limits, surge, unavailable)},
		{kind: "Deployment", name: "recreate", replicas: 3, unavailable: 100, recreates: true, strategy: "strategy: {type: Recreate}"},
		{kind: "StatefulSet", name: "ordered", replicas: 3, unavailable: 1, ordered: true},
		{
			kind: "StatefulSet", name: "parallel", replicas: 5, unavailable: parallel,
			strategy: fmt.Sprintf("podManagementPolicy: Parallel\n  updateStrategy: {rollingUpdate: {maxUnavailable: %d}}", parallel),
		},
		{
			kind: "DaemonSet", name: "daemon", replicas: nodes, surge: daemonSurge, unavailable: 1 - daemonSurge,
			strategy: fmt.Sprintf("updateStrategy: "+limits, daemonSurge, 1-daemonSurge),
		},
	}
}

func (w *subject) image() string { return fmt.Sprint("app:", w.version) }

func (w *subject) manifest() string {
	replicas, scheduler := fmt.Sprint("replicas: ", w.replicas), corev1.DefaultSchedulerName
	if w.kind == "DaemonSet" {
		replicas = ""
	}
	if w.stuck {
		scheduler = "nobody"
	}
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: %s
metadata: {name: %s}
spec:
  %s
  %s
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec: {schedulerName: %[5]s, containers: [{name: app, image: %q}]}`, w.kind, w.name, replicas, w.strategy, scheduler, w.image())
}

func (w *subject) beginRound(first bool) { w.most, w.deleted, w.resized = w.replicas, 0, first }

func (w *subject) scale(replicas int) {
	if w.kind != "DaemonSet" {
		w.replicas, w.most, w.resized = replicas, max(w.most, replicas), true
	}
}

func serves(pod *corev1.Pod) bool { return podstate.Active(pod) && podstate.Ready(pod) }

// withinLimits judges the workload's pods just after one of them has changed.
func (w *subject) withinLimits(pods []*corev1.Pod, changed *corev1.Pod, created bool) error {
	var active, available int
	byOrdinal := map[int]*corev1.Pod{}
	for _, pod := range pods {
		if podstate.Active(pod) {
			active++
		}
		if serves(pod) {
			available++
		}
		if ordinal, err := strconv.Atoi(pod.Labels[appsv1.PodIndexLabel]); err == nil {
			if byOrdinal[ordinal] != nil {
				return fmt.Errorf("two pods have ordinal %d", ordinal)
			}
			byOrdinal[ordinal] = pod
		}
		const hash = appsv1.DefaultDeploymentUniqueLabelKey
		if created && w.recreates && !podstate.Finished(pod) && pod.Labels[hash] != changed.Labels[hash] {
			return fmt.Errorf("%s was made while %s was there", changed.Name, pod.Name)
		}
	}
	// A daemon's unready pod is replaced at once, beyond the surge.
	surge := w.surge
	if w.kind == "DaemonSet" && surge > 0 && (w.resized || w.deleted > 0) {
		surge = nodes
	}
	if active > w.most+surge {
		return fmt.Errorf("%d pods for at most %d replicas", active, w.most)
	}
	if !w.resized && available < w.replicas-w.unavailable-w.deleted {
		return fmt.Errorf("%d of %d pods are available", available, w.replicas)
	}
	if ordinal, _ := strconv.Atoi(changed.Labels[appsv1.PodIndexLabel]); created && w.ordered && w.deleted == 0 {
		for lower := range ordinal {
			if byOrdinal[lower] == nil || !serves(byOrdinal[lower]) {
				return fmt.Errorf("%s was made before ordinal %d was ready", changed.Name, lower)
			}
		}
	}
	return nil
}

func (w *subject) converged(pods []*corev1.Pod) error {
	if len(pods) != w.replicas {
		return fmt.Errorf("ended with %d pods for %d replicas", len(pods), w.replicas)
	}
	for _, pod := range pods {
		if image := pod.Spec.Containers[0].Image; !serves(pod) || image != w.image() {
			return fmt.Errorf("ended with %s %s on %s", pod.Name, pod.Status.Phase, image)
		}
	}
	return nil
}
