package history

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/podsummary"
)

// conventions are the fields by which objects of many kinds report how they are doing.
type conventions struct {
	Spec struct {
		Replicas      *int32 `json:"replicas"`
		Unschedulable bool   `json:"unschedulable"`
	} `json:"spec"`
	Status struct {
		Phase                  string             `json:"phase"`
		ReadyReplicas          int32              `json:"readyReplicas"`
		NumberReady            int32              `json:"numberReady"`
		DesiredNumberScheduled *int32             `json:"desiredNumberScheduled"`
		Conditions             []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

func stateOf(fields map[string]any, typed runtime.Object) *control.State {
	object := unstructured.Unstructured{Object: fields}
	state := &control.State{UID: object.GetUID(), Labels: object.GetLabels(), Owner: metav1.GetControllerOf(&object)}
	if owners := object.GetOwnerReferences(); state.Owner == nil && len(owners) > 0 {
		state.Owner = &owners[0]
	}
	var health podsummary.Health
	if pod, isPod := typed.(*corev1.Pod); isPod {
		summary := podsummary.Of(pod)
		state.Status, health, state.Restarts = summary.Status, podsummary.HealthOf(pod), summary.Restarts.Count
		if c := podstate.Condition(&pod.Status, corev1.DisruptionTarget); c != nil && c.Status == corev1.ConditionTrue {
			state.Status, health = "Evicted", podsummary.Ending
			if c.Reason == corev1.PodReasonPreemptionByScheduler {
				state.Status = "Preempted"
			}
		}
	} else if object.GetDeletionTimestamp() != nil {
		state.Status, health = "Terminating", podsummary.Ending
	} else if c := (conventions{}); runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &c) == nil {
		state.Status, health = c.status()
	}
	state.Health = string(health)
	return state
}

func (c conventions) status() (string, podsummary.Health) {
	ready, wanted := c.Status.ReadyReplicas+c.Status.NumberReady, cmp.Or(c.Spec.Replicas, c.Status.DesiredNumberScheduled)
	holds := func(condition string) bool { return meta.IsStatusConditionTrue(c.Status.Conditions, condition) }
	switch phase := c.Status.Phase; {
	case holds("Complete"):
		return "Complete", podsummary.Done
	case holds("Failed"):
		return "Failed", podsummary.Failed
	case holds("Ready") && c.Spec.Unschedulable:
		return "Cordoned", podsummary.Waiting
	case holds("Ready"):
		return "Ready", podsummary.Ready
	case meta.FindStatusCondition(c.Status.Conditions, "Ready") != nil:
		return "NotReady", podsummary.Unready
	case wanted != nil && *wanted+ready == 0:
		return "0 replicas", podsummary.Done
	case wanted != nil && ready < *wanted:
		return fmt.Sprintf("%d/%d ready", ready, *wanted), podsummary.Unready
	case wanted != nil:
		return fmt.Sprintf("%d/%d ready", ready, *wanted), podsummary.Ready
	default:
		return phase, map[string]podsummary.Health{"Pending": podsummary.Waiting, "Bound": podsummary.Ready, "Lost": podsummary.Failed, "Failed": podsummary.Failed}[phase]
	}
}
