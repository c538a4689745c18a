package disruption

import (
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// deletionTimeout is how long a granted eviction counts against the budget if its pod is not deleted.
const deletionTimeout = 2 * time.Minute

// retryScale is the delay before retrying an owner whose scale could not be found.
const retryScale = 30 * time.Second

// scaleFinder returns the top-level workload of a pod's controller, and its desired replicas.
type scaleFinder func(namespace string, controller metav1.OwnerReference) (workload types.UID, replicas int32, ok bool)

func plan(now time.Time, pdb *budget, pods []*corev1.Pod, granted evictions, scaleOf scaleFinder) (p reconcile.Plan) {
	status := policyv1.PodDisruptionBudgetStatus{ObservedGeneration: pdb.Generation, Conditions: slices.Clone(pdb.Status.Conditions)}
	var events []recorder.Event
	for _, pod := range pods {
		at, evicted := pdb.Status.DisruptedPods[pod.Name]
		if uid, known := granted.pods[pod.Name]; known && granted.version == pdb.ResourceVersion && uid != pod.UID {
			evicted = false
		}
		switch {
		case pod.DeletionTimestamp != nil:
			continue
		case evicted && now.Before(at.Add(deletionTimeout)):
			if status.DisruptedPods == nil {
				status.DisruptedPods = map[string]metav1.Time{}
			}
			status.DisruptedPods[pod.Name] = at
			p.RequeueAt(at.Add(deletionTimeout))
			continue
		case evicted:
			events = append(events, recorder.Warning(pod, "NotDeleted", "Pod was expected by PDB %s to be deleted but it wasn't", kube.KeyOf(pdb)))
		}
		if podstate.Ready(pod) {
			status.CurrentHealthy++
		}
	}

	allowed := metav1.Condition{
		Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse, Reason: policyv1.InsufficientPodsReason,
		ObservedGeneration: pdb.Generation, LastTransitionTime: metav1.NewTime(now),
	}
	unmanaged, err := setExpectedCounts(&status, pdb, pods, scaleOf)
	switch {
	case err != nil:
		allowed.Reason, allowed.Message = policyv1.SyncFailedReason, err.Error()
		p.RequeueAt(now.Add(retryScale))
		events = append(events, recorder.Warning(pdb, "CalculateExpectedPodCountFailed", "Failed to calculate the number of expected pods: %v", err))
	case len(pods) == 0:
		events = append(events, recorder.Normal(pdb, "NoPods", "No matching pods found"))
	case status.ExpectedPods > 0 && status.CurrentHealthy > status.DesiredHealthy:
		status.DisruptionsAllowed = status.CurrentHealthy - status.DesiredHealthy
		allowed.Status, allowed.Reason = metav1.ConditionTrue, policyv1.SufficientPodsReason
	}
	if unmanaged != "" {
		events = append(events, recorder.Warning(pdb, "UnmanagedPods",
			"Pod %s has no controller, so this budget cannot tell how many pods to expect; use a whole number in minAvailable", unmanaged))
	}
	meta.SetStatusCondition(&status.Conditions, allowed)

	if !equality.Semantic.DeepEqual(status, pdb.Status) {
		next := *pdb
		next.Status = status
		p.Add(reconcile.UpdateStatus(&next))
		for _, event := range events {
			p.Record(event)
		}
	}
	return p
}

// setExpectedCounts sets expectedPods and desiredHealthy. It returns the name of a pod that has no controller, if that
// matters.
func setExpectedCounts(status *policyv1.PodDisruptionBudgetStatus, pdb *budget, pods []*corev1.Pod, scaleOf scaleFinder) (unmanaged string, _ error) {
	minAvailable, maxUnavailable := pdb.Spec.MinAvailable, pdb.Spec.MaxUnavailable
	if minAvailable == nil && maxUnavailable == nil {
		return "", nil
	}
	if maxUnavailable == nil && minAvailable.Type == intstr.Int {
		status.ExpectedPods, status.DesiredHealthy = int32(len(pods)), minAvailable.IntVal
		return "", nil
	}
	var expected int32
	controllers, workloads := map[types.UID]bool{}, map[types.UID]bool{}
	for _, pod := range pods {
		ref := metav1.GetControllerOfNoCopy(pod)
		if ref == nil {
			unmanaged = pod.Name
			continue
		}
		if controllers[ref.UID] {
			continue
		}
		uid, replicas, ok := scaleOf(pod.Namespace, *ref)
		if !ok && ref.Kind == "DaemonSet" {
			return unmanaged, errors.New("daemonsets.apps does not implement the scale subresource")
		} else if !ok {
			return unmanaged, fmt.Errorf("found no controllers for pod %q: %s %q is gone or does not implement the scale subresource", pod.Name, ref.Kind, ref.Name)
		}
		if !workloads[uid] {
			expected = saturate.Int32(int64(expected) + int64(replicas))
		}
		controllers[ref.UID], workloads[uid] = true, true
	}
	status.ExpectedPods, status.DesiredHealthy = expected, workload.ScaledValue(minAvailable, expected, true)
	if maxUnavailable != nil {
		status.DesiredHealthy = max(expected-workload.ScaledValue(maxUnavailable, expected, true), 0)
	}
	return unmanaged, nil
}
