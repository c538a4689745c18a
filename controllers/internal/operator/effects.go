package operator

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/minicp-dev/minicp/internal/objectbehavior"
	"github.com/minicp-dev/minicp/internal/objectbehavior/behaviorcel"
)

// statusPatch returns a JSON merge patch, valid only for the version of obj that the effects were computed from.
func statusPatch(now time.Time, obj *unstructured.Unstructured, effects behaviorcel.Effects, subresource bool) map[string]any {
	status, generation := map[string]any{}, obj.GetGeneration()
	if !subresource && generation > 0 {
		// This write itself counts as a change of the spec.
		generation++
	}
	if generation > 0 {
		status["observedGeneration"] = generation
	}
	maps.Copy(status, effects.Status)
	conditions, given := status["conditions"].([]any)
	if !given {
		conditions, _, _ = unstructured.NestedSlice(obj.Object, "status", "conditions")
	}
	for _, item := range conditions {
		if fields, ok := item.(map[string]any); ok && fields["observedGeneration"] == obj.GetGeneration() {
			fields["observedGeneration"] = generation
		}
	}
	for _, c := range effects.Conditions {
		conditions = setCondition(now, conditions, c, generation)
	}
	if len(conditions) > 0 {
		status["conditions"] = conditions
	}
	return map[string]any{"metadata": map[string]any{"resourceVersion": obj.GetResourceVersion()}, "status": status}
}

// setCondition works on unstructured conditions, since each kind's may have fields of their own.
func setCondition(now time.Time, conditions []any, c objectbehavior.ObjectCondition, generation int64) []any {
	i := slices.IndexFunc(conditions, func(item any) bool {
		fields, _ := item.(map[string]any)
		return fields["type"] == c.Type
	})
	if i < 0 {
		i, conditions = len(conditions), append(conditions, map[string]any{"type": c.Type})
	}
	fields := conditions[i].(map[string]any)
	if fields["status"] != c.Status {
		fields["lastTransitionTime"] = now.UTC().Format(time.RFC3339)
	}
	fields["status"], fields["reason"], fields["message"] = c.Status, c.Reason, c.Message
	if generation > 0 {
		fields["observedGeneration"] = generation
	}
	return conditions
}

// adopt makes a manifest a dependent of owner, so that the garbage collector deletes it with its owner.
func adopt(manifest, owner *unstructured.Unstructured, behavior string, namespaced bool) error {
	namespace := cmp.Or(manifest.GetNamespace(), owner.GetNamespace())
	switch {
	case manifest.GetName() == "":
		return errors.New("its name is empty, or not a string")
	case !namespaced && owner.GetNamespace() != "":
		return errors.New("a namespaced object cannot own a cluster-scoped one")
	case !namespaced:
		namespace = ""
	case namespace == "":
		return errors.New("its owner has no namespace, so set metadata.namespace")
	case owner.GetNamespace() != "" && namespace != owner.GetNamespace():
		return errors.New("an object cannot own one in another namespace")
	}
	manifest.SetNamespace(namespace)
	manifest.SetOwnerReferences([]metav1.OwnerReference{{
		APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true),
	}})
	ancestry := strings.TrimPrefix(owner.GetAnnotations()[ancestryAnnotation]+","+behavior, ",")
	return unstructured.SetNestedField(manifest.Object, ancestry, "metadata", "annotations", ancestryAnnotation)
}
