package life

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/kubeletsim/internal/allocation"
	"github.com/minicp-dev/minicp/kubeletsim/internal/commands"
)

// The start has a fraction of a second, to catch rounding: statuses hold whole seconds only.
var epoch = time.Date(2030, 1, 1, 0, 0, 0, 250e6, time.UTC)

// kubelet drives one pod, and records each status that differs from the last.
type kubelet struct {
	in       Input
	config   *corev1.ConfigMap
	full     bool
	statuses []corev1.PodStatus
	lines    []string
	events   []string
}

func newKubelet(annotations map[string]string, spec string) *kubelet {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "p", UID: "u", Annotations: map[string]string{}}}
	if err := yaml.UnmarshalStrict([]byte(spec), &pod.Spec); err != nil {
		panic(err)
	}
	if pod.Spec.RestartPolicy == "" {
		pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	}
	for key, value := range annotations {
		pod.Annotations[behavior.Prefix+key] = value
	}
	k := &kubelet{}
	k.in = Input{Now: epoch, Since: epoch, Pod: pod, Rules: &behavior.Rules{Commands: commands.New(nil)}, Cluster: k, HostIP: "10.0.0.2",
		Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelOSStable: "linux"}}, Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{"pods": resource.MustParse("110"), "cpu": resource.MustParse("4"), "memory": resource.MustParse("8Gi")}}},
	}
	k.step()
	return k
}

// Allocated is all of the node's CPU while it is full.
func (k *kubelet) Allocated(*corev1.Pod) allocation.Allocation {
	if !k.full {
		return allocation.Allocation{}
	}
	return allocation.Desired(&corev1.Pod{Spec: corev1.PodSpec{Overhead: corev1.ResourceList{"cpu": resource.MustParse("4")}}})
}

func (*kubelet) Admitted(*corev1.Node) []*corev1.Pod { return nil }

func (*kubelet) Pulled(*corev1.Node, string) bool { return false }

func (k *kubelet) ConfigMap(string, string) *corev1.ConfigMap { return k.config }

func (*kubelet) Secret(string, string) *corev1.Secret { return nil }

func (*kubelet) Attached(*corev1.Node, *corev1.PersistentVolumeClaim) bool { return true }

func (*kubelet) DeviceProblem(*corev1.Pod) error { return nil }

func (*kubelet) Claim(string, string) *corev1.PersistentVolumeClaim { return nil }

func (k *kubelet) step() {
	before := k.in.Pod.DeepCopy()
	out := Step(k.in)
	if !equality.Semantic.DeepEqual(before, k.in.Pod) {
		panic("a step changed the cached pod")
	}
	if !out.Checkpoint.NextSync.IsZero() && !out.Checkpoint.NextSync.After(k.in.Now) {
		panic("a step asks to be woken in the past")
	}
	if out.NeedsIP {
		out.Status.PodIP = "10.128.0.2"
	}
	k.in.Checkpoint, k.in.ForgetProbes = out.Checkpoint, false
	for _, event := range out.Events {
		k.events = append(k.events, event.Reason)
	}
	if !equality.Semantic.DeepEqual(out.Status, k.in.Pod.Status) {
		k.in.Pod.Status = out.Status
		k.statuses = append(k.statuses, *out.Status.DeepCopy())
		k.lines = append(k.lines, fmt.Sprintf("%s %s", k.in.Now.Sub(epoch), describe(k.in.Pod)))
	}
}

// until syncs the pod at each NextSync, until d after the start.
func (k *kubelet) until(d time.Duration) {
	for end := epoch.Add(d); !k.in.Checkpoint.NextSync.IsZero() && !k.in.Checkpoint.NextSync.After(end); {
		k.in.Now = k.in.Checkpoint.NextSync
		k.step()
	}
	k.in.Now = epoch.Add(d)
}

// at changes the pod at a moment.
func (k *kubelet) at(d time.Duration, change func(*corev1.Pod)) {
	k.until(d)
	change(k.in.Pod)
	k.step()
}

// restart simulates a kubelet that was down for a while, by encoding and decoding the checkpoint.
func (k *kubelet) restart(down time.Duration) {
	stored, err := json.Marshal(k.in.Checkpoint)
	if k.in.Checkpoint = (Checkpoint{}); err != nil || json.Unmarshal(stored, &k.in.Checkpoint) != nil {
		panic("the memory does not survive JSON")
	}
	k.in.Now = k.in.Now.Add(down)
	k.in.Since = k.in.Now
	k.step()
}

func deleted(pod *corev1.Pod) {
	pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &metav1.Time{Time: epoch}, new(int64(30))
}

func describe(pod *corev1.Pod) string {
	words := []string{string(pod.Status.Phase) + pod.Status.Reason}
	if podstate.Ready(pod) {
		words = append(words, "Ready")
	}
	if pending := podstate.Condition(&pod.Status, corev1.PodResizePending); pending != nil {
		words = append(words, pending.Reason)
	}
	if podstate.ConditionTrue(pod, corev1.PodResizeInProgress) {
		words = append(words, "resizing")
	}
	VisitContainers(pod, func(_ *corev1.Container, _ behavior.Role, s *corev1.ContainerStatus) {
		state := "running"
		if s.State.Waiting != nil {
			state = s.State.Waiting.Reason
		} else if ended := s.State.Terminated; ended != nil {
			state = fmt.Sprintf("%s(%d)", ended.Reason, ended.ExitCode)
		} else if s.Started != nil && !*s.Started {
			state = "starting"
		}
		if s.RestartCount > 0 {
			state += fmt.Sprintf("#%d", s.RestartCount)
		}
		if last := s.LastTerminationState.Terminated; last != nil {
			state += fmt.Sprintf("<%d", last.ExitCode)
		}
		words = append(words, s.Name+":"+state)
	})
	return strings.Join(words, " ")
}

func (*kubelet) HasTrustBundle(*corev1.ClusterTrustBundleProjection) bool { return false }
