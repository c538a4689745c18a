package twin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// edit changes the Pending pod's spec where a user would: in its workload's template, or else by creating it anew.
func (t *trial) edit(ctx context.Context, text string, change func(*corev1.PodSpec)) error {
	ref, workload := t.workload.ref, t.workload.object
	if _, isJob := workload.(*batchv1.Job); ref.Kind != "Pod" && (workload == nil || isJob) {
		if workload != nil {
			if owner := metav1.GetControllerOfNoCopy(workload); owner != nil {
				ref.Kind, ref.Name = owner.Kind, owner.Name
			}
		}
		t.did(fmt.Sprintf("in %s, %s", ref, text))
		pod := asNew(t.pod)
		pod.Name = pod.Name[:min(len(pod.Name), 55)] + "-edited"
		t.copy = pod.Name
		// Its Job would adopt it, and then have one pod too many.
		delete(pod.Labels, batchv1.ControllerUidLabel)
		change(&pod.Spec)
		return t.create(ctx, pod)
	}
	if workload == nil {
		return t.editPod(ctx, text, change)
	}

	edited := workload.DeepCopyObject().(kube.Object)
	change(&podstate.TemplateOf(edited).Spec)
	patch, err := patchBetween(workload, edited)
	if err != nil {
		return err
	}
	t.didEdit(fmt.Sprintf("in %s, %s", ref, text), kubectl(ref.Namespace, "patch", ref.String(), "-p", patch))
	if err := update(ctx, t.simulation, workload, func(obj kube.Object) { change(&podstate.TemplateOf(obj).Spec) }); err != nil || ref.Kind == "Deployment" {
		return err
	}
	// The other controllers may wait for a Pending pod for ever.
	var stale []*corev1.Pod
	args := []string{"delete", "pod"}
	for _, pod := range t.workload.pending {
		if now := t.simulation.pod(pod.Namespace, pod.Name); now != nil && now.UID == pod.UID && now.Spec.NodeName == "" {
			stale, args = append(stale, pod), append(args, pod.Name)
		}
	}
	if stale != nil && !t.twin.dryRun {
		t.Commands = append(t.Commands, kubectl(ref.Namespace, args...))
	}
	return t.deletePods(ctx, stale...)
}

// didEdit leaves out the command for an object that is only in a file.
func (t *trial) didEdit(change, command string) {
	if t.did(change); !t.twin.dryRun {
		t.Commands = append(t.Commands, command)
	}
}

// editPod changes a pod that has no controller. Only its tolerations can change in place.
func (t *trial) editPod(ctx context.Context, text string, change func(*corev1.PodSpec)) error {
	old, name := t.simulation.pod(t.pod.Namespace, t.pod.Name), podRef(t.pod).String()
	edited := old.DeepCopy()
	change(&edited.Spec)
	patch, err := patchBetween(old, edited)
	if err != nil {
		return err
	}
	rest := edited.Spec
	if rest.Tolerations = old.Spec.Tolerations; equality.Semantic.DeepEqual(rest, old.Spec) {
		// A patch of this list would have to repeat all of it.
		var additions []map[string]any
		for _, toleration := range edited.Spec.Tolerations[len(old.Spec.Tolerations):] {
			additions = append(additions, map[string]any{"op": "add", "path": "/spec/tolerations/-", "value": toleration})
		}
		operations, err := json.Marshal(additions)
		if err != nil {
			return err
		}
		t.didEdit(text, kubectl(old.Namespace, "patch", name, "--type", "json", "-p", string(operations)))
		return update(ctx, t.simulation, old, func(pod *corev1.Pod) { change(&pod.Spec) })
	}
	t.didEdit(text, strings.Join([]string{
		kubectl(old.Namespace, "patch", name, "-p", patch, "--dry-run=client", "-o", "json"), kubectl("", "replace", "--force", "-f", "-"),
	}, " | "))
	return cmp.Or(t.deletePods(ctx, old), t.create(ctx, asNew(edited)))
}

// patchBetween returns a strategic merge patch, without the directives that only keep the order of lists.
func patchBetween(old, edited kube.Object) (string, error) {
	before, oldErr := runtime.DefaultUnstructuredConverter.ToUnstructured(old)
	after, err := runtime.DefaultUnstructuredConverter.ToUnstructured(edited)
	if err := errors.Join(oldErr, err); err != nil {
		return "", err
	}
	patch, err := strategicpatch.CreateTwoWayMergeMapPatch(before, after, old)
	if err != nil {
		return "", err
	}
	dropOrder(map[string]any(patch))
	text, err := json.Marshal(patch)
	return string(text), err
}

func dropOrder(value any) {
	switch value := value.(type) {
	case []any:
		for _, member := range value {
			dropOrder(member)
		}
	case map[string]any:
		for key, member := range value {
			if dropOrder(member); strings.HasPrefix(key, "$setElementOrder/") {
				delete(value, key)
			}
		}
	}
}
