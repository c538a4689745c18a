// Package plantest builds objects and compares plans in a few lines, for the controllers' tests.
package plantest

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// Noon is the current time in every test.
func Noon() time.Time { return time.Date(2026, time.June, 1, 12, 0, 0, 0, time.UTC) }

// Ago is a time before Noon.
func Ago(d time.Duration) metav1.Time { return metav1.NewTime(Noon().Add(-d)) }

// Rejection returns an error that kube.IsStale does not match.
func Rejection() error { return errors.New("rejected") }

// Object decodes YAML texts into one object, later texts overriding earlier ones. The UID defaults to the name.
func Object[T any, P interface {
	*T
	metav1.Object
}](texts ...string) P {
	obj := P(new(T))
	for _, text := range texts {
		if err := yaml.UnmarshalStrict([]byte(text), obj); err != nil {
			panic(err)
		}
	}
	if obj.GetUID() == "" {
		obj.SetUID(types.UID(obj.GetName()))
	}
	return obj
}

// Pod builds a pod from "NAME WORD...". By default it is labelled app=web, is an hour old, and has been Ready on node n
// since its creation. These words change that: unscheduled, pending, unready, fresh (Ready for 5 s), terminating,
// succeeded and failed (both just now), @NODE, LABEL=VALUE and ANNOTATION:VALUE.
func Pod(description string) *corev1.Pod {
	words := strings.Fields(description)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: words[0], UID: types.UID(words[0]), CreationTimestamp: Ago(time.Hour),
			Labels: map[string]string{"app": "web"}, Annotations: map[string]string{},
		},
		Spec: corev1.PodSpec{NodeName: "n"},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{
			{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: Ago(time.Hour)},
		}},
	}
	ready := &pod.Status.Conditions[0]
	stop := func(phase corev1.PodPhase) {
		pod.Status.Phase, ready.Status, ready.LastTransitionTime = phase, corev1.ConditionFalse, Ago(0)
	}
	for _, word := range words[1:] {
		label, value, isLabel := strings.Cut(word, "=")
		annotation, note, isAnnotation := strings.Cut(word, ":")
		switch {
		case word == "unscheduled":
			pod.Spec.NodeName = ""
			stop(corev1.PodPending)
		case word == "pending":
			stop(corev1.PodPending)
		case word == "unready":
			stop(corev1.PodRunning)
		case word == "succeeded":
			stop(corev1.PodSucceeded)
		case word == "failed":
			stop(corev1.PodFailed)
		case word == "fresh":
			ready.LastTransitionTime = Ago(5 * time.Second)
		case word == "terminating":
			pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(Ago(-30*time.Second)), new(int64(30))
		case word[0] == '@':
			pod.Spec.NodeName = word[1:]
		case isLabel:
			pod.Labels[label] = value
		case isAnnotation:
			pod.Annotations[annotation] = note
		default:
			panic("unknown word " + word)
		}
	}
	return pod
}

// Pods builds a Pod for each item of a comma-separated list. If owner is nil, they have no controller.
func Pods(owner metav1.Object, kind schema.GroupVersionKind, list string) (pods []*corev1.Pod) {
	for description := range strings.SplitSeq(list, ",") {
		if strings.TrimSpace(description) == "" {
			continue
		}
		pod := Pod(description)
		if owner != nil {
			pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, kind)}
		}
		pods = append(pods, pod)
	}
	return pods
}

// Expect compares a plan with its transcript, written with "; " between lines.
func Expect(t *testing.T, p reconcile.Plan, want string) {
	t.Helper()
	Equal(t, strings.ReplaceAll(p.String(), "\n", "; "), want)
}

// Equal fails the test if got and want differ.
func Equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("got %v\n(-want +got)\n%s", got, diff)
	}
}

// Written returns the objects of one type that a plan writes, in order.
func Written[T kube.Object](p reconcile.Plan) (objects []T) {
	for _, step := range p.Steps {
		for _, write := range step.Writes {
			for _, w := range slices.Concat(write.Before, []reconcile.Write{write}) {
				if obj, ok := w.Object.(T); ok {
					objects = append(objects, obj)
				}
			}
		}
	}
	return objects
}
