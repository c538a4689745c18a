// Package workload holds what the controllers that own pods have in common.
package workload

import (
	"cmp"
	"context"
	"encoding/binary"
	"hash/fnv"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// Burst limits the pods that one plan creates or deletes, so that the status stays current and a spec change takes
// effect soon.
const Burst = 1000

// DesiredReplicasAnnotation is the size of a ReplicaSet's Deployment.
const DesiredReplicasAnnotation = "deployment.kubernetes.io/desired-replicas"

// CreatePod creates a pod, and records the result as an event on owner.
func CreatePod(owner kube.Object, pod *corev1.Pod) reconcile.Write {
	return reconcile.Create(pod).WithEvent(func(created kube.Object, err error) recorder.Event {
		switch {
		case err == nil:
			return recorder.Normal(owner, "SuccessfulCreate", "Created pod: %s", created.GetName())
		case IsNamespaceTerminating(err):
			return recorder.Event{}
		}
		return recorder.Warning(owner, "FailedCreate", "Error creating: %v", err)
	})
}

// CreatePods adds the creates to a plan. If tooMany is set, because owner exceeds the cluster's pod limit, it instead
// adds one write that fails with that error and records FailedCreate.
func CreatePods(p *reconcile.Plan, owner kube.Object, tooMany error, creates []reconcile.Write) {
	if tooMany != nil && len(creates) > 0 {
		rejected := reconcile.Do(reconcile.VerbCreate, creates[0].Object, func(context.Context) error { return tooMany })
		rejected.Event = CreatePod(owner, nil).Event
		creates = []reconcile.Write{rejected}
	}
	p.Add(creates...)
}

// DeletePod deletes a pod, and records the result as an event on owner.
func DeletePod(owner kube.Object, pod *corev1.Pod) reconcile.Write {
	return reconcile.Delete(pod).WithEvent(func(_ kube.Object, err error) recorder.Event {
		switch {
		case err == nil:
			return recorder.Normal(owner, "SuccessfulDelete", "Deleted pod: %s", pod.Name)
		case kube.IsStale(err):
			return recorder.Event{}
		}
		return recorder.Warning(owner, "FailedDelete", "Error deleting: %v", err)
	})
}

// IsNamespaceTerminating reports whether a create was rejected because its namespace is being deleted.
func IsNamespaceTerminating(err error) bool {
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// ByProgress orders pods by how far they have started: unscheduled, Pending, Unknown, Running, Ready. The first are the
// cheapest to delete.
func ByProgress(a, b *corev1.Pod) int { return cmp.Compare(Progress(a), Progress(b)) }

// Progress is the number by which ByProgress orders.
func Progress(pod *corev1.Pod) int {
	switch {
	case pod.Spec.NodeName == "":
		return 0
	case pod.Status.Phase == corev1.PodUnknown:
		return 2
	case pod.Status.Phase != corev1.PodRunning:
		return 1
	case !podstate.Ready(pod):
		return 3
	}
	return 4
}

// Hash returns the hash of a pod template. A different collision count gives a different hash.
func Hash(template *corev1.PodTemplateSpec, collisions *int32) string {
	// The generated encoder sorts map keys and cannot fail.
	data, _ := template.Marshal()
	if collisions != nil && *collisions > 0 {
		data = binary.LittleEndian.AppendUint32(data, uint32(*collisions))
	}
	hash := fnv.New32a()
	hash.Write(data)
	return rand.SafeEncodeString(strconv.FormatUint(uint64(hash.Sum32()), 10))
}

// ScaledValue resolves an integer, or a percentage of total. Nil gives zero.
func ScaledValue(value *intstr.IntOrString, total int32, roundUp bool) int32 {
	if value == nil || value.Type == intstr.Int {
		return ptr.Deref(value, intstr.IntOrString{}).IntVal
	}
	// On overflow, ParseInt returns the largest int64.
	percent, _ := strconv.ParseInt(strings.TrimSuffix(value.StrVal, "%"), 10, 64)
	hundredths := saturate.Mul(percent, int64(total))
	if roundUp {
		hundredths = saturate.Add(hundredths, 99)
	}
	return saturate.Int32(hundredths / 100)
}
