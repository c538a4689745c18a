package twin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/nodepool"
	"github.com/minicp-dev/minicp/internal/prose"
	"github.com/minicp-dev/minicp/internal/term"
	"github.com/minicp-dev/minicp/kubeletsim"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

func (t *trial) did(change string, commands ...string) {
	t.Changes, t.Commands = append(t.Changes, change), append(t.Commands, commands...)
}

// kubectl returns a command line. An empty namespace is left out.
func kubectl(namespace string, args ...string) string {
	if namespace != "" {
		args = append([]string{"-n", namespace}, args...)
	}
	return term.CommandLine(append([]string{"kubectl"}, args...)...)
}

// follow makes the changes that the scheduler suggests.
func (t *trial) follow(ctx context.Context, suggestion explain.Suggestion) error {
	t.actions = suggestion.Actions
	var edits []explain.Action
	var texts []string
	for i, action := range suggestion.Actions {
		var err error
		switch text := suggestion.Changes[i]; {
		case action.Type == explain.RemoveGates:
			t.did(text, kubectl(t.pod.Namespace, "patch", podRef(t.pod).String(), "-p", `{"spec":{"schedulingGates":null}}`))
			err = update(ctx, t.simulation, t.pod, func(pod *corev1.Pod) { action.EditPod(&pod.Spec) })
		case action.Type == explain.Preempt:
			class := t.preemptingClass(action.Number)
			if class == "" {
				return errNoFix
			}
			action.Value = class
			edits, texts = append(edits, action), append(texts, "use the priority class "+class+", which may preempt")
		case action.ChangesPod():
			edits, texts = append(edits, action), append(texts, strings.Replace(text, "the pod's", "the", 1))
		default:
			err = t.changeCluster(ctx, action, text)
		}
		if err != nil {
			return err
		}
	}
	if edits == nil {
		return nil
	}
	return t.edit(ctx, prose.List(texts), func(spec *corev1.PodSpec) {
		for _, action := range edits {
			if action.Type == explain.Preempt {
				spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = action.Value, nil, nil
			} else {
				action.EditPod(spec)
			}
		}
	})
}

// preemptingClass returns the lowest of the users' classes that has a priority and may preempt, or "".
func (s *simulation) preemptingClass(priority int32) string {
	classes := slices.DeleteFunc(list[*schedulingv1.PriorityClass](s, schedulingv1.Resource("priorityclasses"), ""), func(class *schedulingv1.PriorityClass) bool {
		return class.Value < priority || ptr.Deref(class.PreemptionPolicy, "") == corev1.PreemptNever || strings.HasPrefix(class.Name, "system-")
	})
	if len(classes) == 0 {
		return ""
	}
	return slices.MinFunc(classes, func(a, b *schedulingv1.PriorityClass) int { return cmp.Compare(a.Value, b.Value) }).Name
}

func (t *trial) changeCluster(ctx context.Context, action explain.Action, text string) error {
	if action.Type == explain.DeletePod {
		t.did(text, kubectl(action.Pod.Namespace, "delete", "pod/"+action.Pod.Name))
		return t.deletePods(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: action.Pod.Namespace, Name: action.Pod.Name}})
	}
	node := t.node(action.Node)
	if node == nil {
		return errNoFix
	}
	switch action.Type {
	case explain.RepairNode:
		t.did(text)
		return t.write(ctx, func(client kubernetes.Interface) error {
			return kubeletsim.SendCommand(ctx, client.CoreV1().Nodes(), node.Name, kubeletsim.Start)
		})
	case explain.Uncordon:
		t.did(text, kubectl("", "uncordon", node.Name))
	case explain.Untaint:
		t.did(text, kubectl("", "taint", "node", node.Name, action.Taint.Key+"-"))
	case explain.LabelNode:
		t.did(text, kubectl("", "label", "node", node.Name, action.Key+"="+action.Value))
	}
	return update(ctx, t.simulation, node, action.EditNode)
}

func (s *simulation) deletePods(ctx context.Context, pods ...*corev1.Pod) error {
	return s.write(ctx, func(kubernetes.Interface) error {
		for _, pod := range pods {
			if err := s.env.API.Delete(ctx, pod, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
		return nil
	})
}

func (t *trial) addNodes(ctx context.Context, larger bool) error {
	own := signature(t.pod)
	added, err := t.grow(ctx, larger, func(pod *corev1.Pod) bool {
		if t.copy != "" {
			return pod.Name == t.copy
		}
		return signature(pod) == own || t.workloadOf(pod) == t.workload.ref && !slices.ContainsFunc(t.workload.pending, func(old *corev1.Pod) bool { return old.UID == pod.UID })
	})
	for _, group := range added {
		args := []string{"minicp", "node", "add", "--like", group.Like}
		if group.Count > 1 {
			args = append(args, "--count", strconv.Itoa(group.Count))
		}
		if group.Zone != nodepool.Zone(t.node(group.Like)) {
			args = append(args, "--zone", group.Zone)
		}
		for _, name := range slices.Sorted(maps.Keys(group.Capacity)) {
			args = append(args, "--capacity", fmt.Sprint(name, "=", new(group.Capacity[name])))
		}
		command := term.CommandLine(args...)
		if !t.twin.isMinicp() {
			command += "  # on a twin"
		}
		t.did("add "+group.String(), command)
	}
	return err
}

func (t *trial) scaleDown(ctx context.Context) error {
	replicas := int32(len(t.workload.active) - len(t.workload.pending))
	if t.workload.object == nil || replicas == 0 || int(replicas) >= t.workload.wanted(t.workload) {
		return errNoFix
	}
	ref := t.workload.ref
	t.did(fmt.Sprintf("scale %s to %s", ref, prose.Count(int(replicas), "replica")), kubectl(ref.Namespace, "scale", ref.String(), fmt.Sprint("--replicas=", replicas)))
	return t.scale(ctx, t.workload.object, replicas)
}

// scale leaves a kind without replicas as it is.
func (s *simulation) scale(ctx context.Context, workload kube.Object, replicas int32) error {
	return update(ctx, s, workload, func(obj kube.Object) {
		switch obj := obj.(type) {
		case *appsv1.Deployment:
			obj.Spec.Replicas = &replicas
		case *appsv1.ReplicaSet:
			obj.Spec.Replicas = &replicas
		case *appsv1.StatefulSet:
			obj.Spec.Replicas = &replicas
		}
	})
}

// createClaim uses the default class, or else that of another claim.
func (t *trial) createClaim(ctx context.Context, name string) error {
	claim := &corev1.PersistentVolumeClaim{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"},
		ObjectMeta: metav1.ObjectMeta{Namespace: t.pod.Namespace, Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}
	if classes := list[*storagev1.StorageClass](t.simulation, storagev1.Resource("storageclasses"), ""); claimstate.DefaultClass(classes) == nil && len(classes) > 0 {
		claim.Spec.StorageClassName = &classes[0].Name
		if others := t.claims(t.pod.Namespace); len(others) > 0 {
			claim.Spec.StorageClassName = others[0].Spec.StorageClassName
		}
	}
	text, err := json.Marshal(claim)
	if err != nil {
		return err
	}
	t.did("create the claim "+name+", of the size that it needs", term.CommandLine("echo", strings.Replace(string(text), `,"status":{}`, "", 1))+" | "+kubectl("", "create", "-f", "-"))
	return t.create(ctx, claim)
}

func (t *trial) renameClaim(ctx context.Context, old, meant string) error {
	return t.edit(ctx, fmt.Sprintf("change the claim %s to %s", old, meant), func(spec *corev1.PodSpec) {
		for _, volume := range spec.Volumes {
			if source := volume.PersistentVolumeClaim; source != nil && source.ClaimName == old {
				source.ClaimName = meant
			}
		}
	})
}

func (t *trial) renameResource(ctx context.Context, old, meant corev1.ResourceName) error {
	return t.edit(ctx, fmt.Sprintf("change the resource %s to %s", old, meant), func(spec *corev1.PodSpec) {
		for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
			for _, amounts := range []corev1.ResourceList{c.Resources.Requests, c.Resources.Limits} {
				if quantity, has := amounts[old]; has {
					amounts[meant] = quantity
					delete(amounts, old)
				}
			}
		}
	})
}
