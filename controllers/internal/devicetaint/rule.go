package devicetaint

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// planRule keeps a rule's EvictionInProgress condition.
func (c *controller) planRule(now time.Time, rule *resourcev1.DeviceTaintRule) (p reconcile.Plan) {
	if rule == nil {
		return p
	}
	condition := metav1.Condition{
		Type: resourcev1.DeviceTaintConditionEvictionInProgress, Status: metav1.ConditionFalse,
		ObservedGeneration: rule.Generation, LastTransitionTime: metav1.NewTime(now),
	}
	switch rule.Spec.Taint.Effect {
	case resourcev1.DeviceTaintEffectNoExecute:
		c.reportProgress(rule, &condition)
	case resourcev1.DeviceTaintEffectNone:
		if old := meta.FindStatusCondition(rule.Status.Conditions, condition.Type); old != nil && old.ObservedGeneration == rule.Generation {
			return p
		}
		devices, pods := c.affected(rule)
		condition.Reason = "NoEffect"
		condition.Message = fmt.Sprintf("%s selected. %s selected. %s would be evicted in %s if the effect was NoExecute. "+
			"This information will not be updated again. Recreate the DeviceTaintRule to trigger an update.",
			count(c.published(rule), "published device"), count(devices, "allocated device"), count(len(pods), "pod"), namespacesOf(pods))
	default:
		condition.Reason, condition.Message = "OtherEffect", "Eviction only happens for the NoExecute effect."
	}
	next := *rule
	next.Status.Conditions = slices.Clone(rule.Status.Conditions)
	if meta.SetStatusCondition(&next.Status.Conditions, condition) {
		p.Add(reconcile.UpdateProgress(&next, condition.Status == metav1.ConditionTrue))
	}
	return p
}

func (c *controller) reportProgress(rule *resourcev1.DeviceTaintRule, condition *metav1.Condition) {
	_, pending := c.affected(rule)
	c.mu.Lock()
	evicted := c.evicted[rule.UID].Len()
	for uid := range pending {
		if c.evicted[rule.UID].Has(uid) {
			evicted-- // its deletion has not succeeded yet
		}
	}
	c.mu.Unlock()
	var sentences []string
	condition.Reason = "NotStarted"
	if evicted > 0 {
		condition.Reason, sentences = "Completed", []string{count(evicted, "pod") + " evicted since starting the controller."}
	}
	if len(pending) > 0 {
		verb := "need"
		if len(pending) == 1 {
			verb = "needs"
		}
		condition.Status, condition.Reason = metav1.ConditionTrue, "PodsPendingEviction"
		sentences = slices.Insert(sentences, 0, fmt.Sprintf("%s %s to be evicted in %s.", count(len(pending), "pod"), verb, namespacesOf(pending)))
	}
	condition.Message = strings.Join(sentences, " ")
}

// affected counts the allocated devices that a rule selects, and returns the pods that it evicts if its effect is NoExecute.
func (c *controller) affected(rule *resourcev1.DeviceTaintRule) (devices int, pods map[types.UID]*corev1.Pod) {
	t := rule.Spec.Taint
	t.Effect, pods = resourcev1.DeviceTaintEffectNoExecute, map[types.UID]*corev1.Pod{}
	for _, claim := range c.claims.List() {
		for _, result := range devicestate.Results(claim.Status.Allocation) {
			if !devicestate.Taints(rule, devicestate.IDOf(&result)) {
				continue
			}
			devices++
			if _, evicts := evictionTime(t, result.Tolerations); !evicts {
				continue
			}
			for _, consumer := range claim.Status.ReservedFor {
				if pod := c.pods.Get(claim.Namespace, consumer.Name); evictable(pod) && pod.UID == consumer.UID {
					pods[pod.UID] = pod
				}
			}
		}
	}
	return devices, pods
}

func (c *controller) published(rule *resourcev1.DeviceTaintRule) (devices int) {
	for _, slice := range c.slices.List() {
		for i := range slice.Spec.Devices {
			if devicestate.Taints(rule, devicestate.ID{Driver: slice.Spec.Driver, Pool: slice.Spec.Pool.Name, Device: slice.Spec.Devices[i].Name}) {
				devices++
			}
		}
	}
	return devices
}

func namespacesOf(pods map[types.UID]*corev1.Pod) string {
	namespaces := sets.New[string]()
	for _, pod := range pods {
		namespaces.Insert(pod.Namespace)
	}
	if namespaces.Len() == 1 {
		return "1 namespace"
	}
	return count(namespaces.Len(), "different namespace")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
