package devicetaint

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podrefs"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/internal/saturate"
)

const eventReason = "DeviceTaintManagerEviction"

// taint is a NoExecute taint with its rule, which is nil if the driver published it.
type taint struct {
	resourcev1.DeviceTaint
	rule *resourcev1.DeviceTaintRule
}

func isNoExecute(t resourcev1.DeviceTaint) bool {
	return t.Effect == resourcev1.DeviceTaintEffectNoExecute
}

func evictable(pod *corev1.Pod) bool {
	return pod != nil && pod.Spec.NodeName != "" && podstate.Active(pod)
}

func (c *controller) taintsOn(id devicestate.ID) (taints []taint) {
	for _, slice := range devicestate.Current(c.slicesOf(id.Driver + "/" + id.Pool)) {
		for i := range slice.Spec.Devices {
			device := &slice.Spec.Devices[i]
			for _, t := range device.Taints {
				if device.Name == id.Device && isNoExecute(t) {
					taints = append(taints, taint{DeviceTaint: t})
				}
			}
		}
	}
	for _, rule := range c.rules() {
		if isNoExecute(rule.Spec.Taint) && devicestate.Taints(rule, id) {
			taints = append(taints, taint{rule.Spec.Taint, rule})
		}
	}
	return taints
}

// claimsOfPod returns the claims that are reserved for a pod.
func (c *controller) claimsOfPod(pod *corev1.Pod) (claims []*resourcev1.ResourceClaim) {
	for _, name := range podrefs.ResourceClaims(pod) {
		if claim := c.claims.Get(pod.Namespace, name); claim != nil && devicestate.ReservedFor(claim, pod) {
			claims = append(claims, claim)
		}
	}
	return claims
}

// evictionTime returns when a NoExecute taint ends the use of a device, or false if it is tolerated for ever. As in
// Kubernetes, only a toleration that names the effect counts here.
func evictionTime(t resourcev1.DeviceTaint, tolerations []resourcev1.DeviceToleration) (time.Time, bool) {
	var limits []int64
	for _, toleration := range tolerations {
		if toleration.Effect != resourcev1.DeviceTaintEffectNoExecute || !resourceclaim.ToleratesTaint(toleration, t) {
			continue
		}
		if toleration.TolerationSeconds == nil {
			return time.Time{}, false
		}
		limits = append(limits, max(0, *toleration.TolerationSeconds))
	}
	added := ptr.Deref(t.TimeAdded, metav1.Time{}).Time
	if limits == nil {
		return added, true
	}
	return added.Add(saturate.Seconds(slices.Min(limits))), true
}

// evictions returns the times at which taints evict a pod, and the rules behind those taints.
func (c *controller) evictions(pod *corev1.Pod) (times []time.Time, rules sets.Set[types.UID]) {
	if !evictable(pod) {
		return nil, nil
	}
	rules = sets.New[types.UID]()
	for _, claim := range c.claimsOfPod(pod) {
		for _, result := range devicestate.Results(claim.Status.Allocation) {
			for _, t := range c.taintsOn(devicestate.IDOf(&result)) {
				at, evicts := evictionTime(t.DeviceTaint, result.Tolerations)
				if !evicts {
					continue
				}
				times = append(times, at)
				if t.rule != nil {
					rules.Insert(t.rule.UID)
				}
			}
		}
	}
	return times, rules
}

func (c *controller) planPod(now time.Time, key kube.Key) (p reconcile.Plan) {
	pod := c.pods.Get(key.Namespace, key.Name)
	times, rules := c.evictions(pod)
	wasPending := c.setPending(key, times != nil)
	if times == nil {
		if wasPending && evictable(pod) {
			p.Record(recorder.Normal(pod, eventReason, "Cancelling deletion"))
		}
		return p
	}
	if due := slices.MinFunc(times, time.Time.Compare); now.Before(due) {
		p.RequeueAt(due)
		return p
	}
	if marked, changed := podstate.WithCondition(pod, now, corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, ObservedGeneration: pod.Generation,
		Reason: "DeletionByDeviceTaintManager", Message: "Device Taint manager: deleting due to NoExecute taint",
	}); changed {
		p.Add(reconcile.UpdateStatus(marked))
	}
	// Count first, because the deletion itself triggers the report of each rule.
	c.countEviction(pod, rules)
	p.Then(reconcile.Delete(pod))
	p.Record(recorder.Normal(pod, eventReason, "Marking for deletion"))
	return p
}

func (c *controller) setPending(pod kube.Key, pending bool) (was bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	was = c.pending.Has(pod)
	if pending {
		c.pending.Insert(pod)
	} else {
		c.pending.Delete(pod)
	}
	return was
}

func (c *controller) countEviction(pod *corev1.Pod, rules sets.Set[types.UID]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for rule := range rules {
		if c.evicted[rule] == nil {
			c.evicted[rule] = sets.New[types.UID]()
		}
		c.evicted[rule].Insert(pod.UID)
	}
}
