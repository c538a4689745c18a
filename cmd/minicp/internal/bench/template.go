package bench

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/minicp-dev/minicp/internal/applyorder"
)

// IndexVariable stands for a copy's number, anywhere in a manifest's text.
const IndexVariable = "$BENCH_INDEX"

// manifests are a user's objects, divided into those that are created once and those of each copy.
type manifests struct {
	// setUp is created before the timed part, shared before the copies, and gates after them.
	setUp, shared, template, gates []*unstructured.Unstructured
	// numbered is set if the template has no IndexVariable, so that each copy's names need a suffix.
	numbered bool
}

func isCustom(kind schema.GroupVersionKind) bool {
	return !scheme.Scheme.IsGroupRegistered(kind.Group) && applyorder.Of(kind.Kind) == applyorder.Ordinary
}

// isWorkload reports whether objects of a kind run pods, or may do so through an operator.
func isWorkload(kind schema.GroupVersionKind) bool {
	return isCustom(kind) || slices.Contains([]string{"Pod", "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "CronJob"}, kind.Kind)
}

func mentionsIndex(obj *unstructured.Unstructured) bool {
	// It was decoded from JSON.
	data, _ := obj.MarshalJSON()
	return bytes.Contains(data, []byte(IndexVariable))
}

// divide takes as the template the objects that mention IndexVariable. If there are none it takes the workloads, and
// without those all ordinary objects.
func divide(objects []*unstructured.Unstructured, copied bool) (m manifests) {
	rank := func(obj *unstructured.Unstructured) applyorder.Rank { return applyorder.Of(obj.GetKind()) }
	inTemplate := mentionsIndex
	if !slices.ContainsFunc(objects, inTemplate) {
		m.numbered, inTemplate = copied, func(obj *unstructured.Unstructured) bool { return isWorkload(obj.GroupVersionKind()) }
	}
	if !slices.ContainsFunc(objects, inTemplate) {
		inTemplate = func(obj *unstructured.Unstructured) bool { return rank(obj) == applyorder.Ordinary }
	}
	for _, obj := range slices.SortedStableFunc(slices.Values(objects), func(a, b *unstructured.Unstructured) int { return cmp.Compare(rank(a), rank(b)) }) {
		switch {
		case inTemplate(obj):
			m.template = append(m.template, obj)
		case rank(obj) < applyorder.Ordinary:
			m.setUp = append(m.setUp, obj)
		case rank(obj) == applyorder.Gate:
			m.gates = append(m.gates, obj)
		default:
			m.shared = append(m.shared, obj)
		}
	}
	return m
}

func withIndex(text string, index int) string {
	return strings.ReplaceAll(text, IndexVariable, strconv.Itoa(index))
}

// copyOf returns the objects of one copy.
func (m manifests) copyOf(index int) ([]*unstructured.Unstructured, error) {
	objects := make([]*unstructured.Unstructured, len(m.template))
	for i, source := range m.template {
		data, err := source.MarshalJSON()
		if err != nil {
			return nil, err
		}
		obj := &unstructured.Unstructured{}
		if err := obj.UnmarshalJSON([]byte(withIndex(string(data), index))); err != nil {
			return nil, err
		}
		if m.numbered && obj.GetName() != "" {
			obj.SetName(obj.GetName() + "-" + strconv.Itoa(index))
		}
		objects[i] = obj
	}
	return objects, nil
}

// withoutOrigin drops what `kubectl get -o yaml` adds, which ties an object to the cluster that it came from.
func withoutOrigin(obj *unstructured.Unstructured) *unstructured.Unstructured {
	obj = obj.DeepCopy()
	obj.SetResourceVersion("")
	obj.SetUID("")
	obj.SetManagedFields(nil)
	unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	return obj
}
