package manifest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
)

// Manager owns the fields that Apply sets.
const Manager = "minicp"

// rank puts first what others need, and last what could stand in their way.
func rank(obj Object) int {
	switch obj.GetKind() {
	case "CustomResourceDefinition", "Namespace":
		return 0
	case "ServiceAccount", "Role", "ClusterRole", "PriorityClass", "RuntimeClass", "StorageClass", "LimitRange", "PodBehavior":
		return 1
	case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService":
		return 3
	}
	return 2
}

// Apply makes the cluster hold the objects, by server-side apply. One without a
// namespace goes in the default one.
func Apply(ctx context.Context, typed kubernetes.Interface, client dynamic.Interface, objects []Object) error {
	served := map[string][]metav1.APIResource{}
	for _, obj := range slices.SortedStableFunc(slices.Values(objects), func(a, b Object) int { return cmp.Compare(rank(a), rank(b)) }) {
		isKind := func(r metav1.APIResource) bool { return r.Kind == obj.GetKind() && !strings.Contains(r.Name, "/") }
		version := obj.GetAPIVersion()
		if !slices.ContainsFunc(served[version], isKind) && version != "" {
			list, err := typed.Discovery().ServerResourcesForGroupVersion(version)
			if err == nil {
				served[version] = list.APIResources
			} else if !apierrors.IsNotFound(err) {
				return fmt.Errorf("%s: %w", obj.Source, err)
			}
		}
		i := slices.IndexFunc(served[version], isKind)
		if i < 0 {
			return fmt.Errorf("%s: the cluster serves no kind %q in %q: check the spelling, or add its CustomResourceDefinition", obj.Source, obj.GetKind(), version)
		}
		if err := apply(ctx, client, served[version][i], obj); err != nil {
			return fmt.Errorf("%s: %w", obj.Source, err)
		}
	}
	return nil
}

func apply(ctx context.Context, client dynamic.Interface, resource metav1.APIResource, obj Object) error {
	namespace := ""
	if resource.Namespaced {
		namespace = cmp.Or(obj.GetNamespace(), metav1.NamespaceDefault)
	}
	target := client.Resource(obj.GroupVersionKind().GroupVersion().WithResource(resource.Name)).Namespace(namespace)
	// What `kubectl get -o yaml` adds would tie the object to the cluster that it came from.
	own := obj.DeepCopy()
	own.SetManagedFields(nil)
	own.SetResourceVersion("")
	own.SetUID("")
	if own.GetName() == "" {
		_, err := target.Create(ctx, own, metav1.CreateOptions{FieldManager: Manager, FieldValidation: metav1.FieldValidationStrict})
		return err
	}
	body, err := own.MarshalJSON()
	if err != nil {
		return err
	}
	_, err = target.Patch(ctx, own.GetName(), types.ApplyPatchType, body,
		metav1.PatchOptions{FieldManager: Manager, Force: new(true), FieldValidation: metav1.FieldValidationStrict})
	// On a second start, the webhooks of these very manifests are in force before their server is up.
	if apierrors.IsInternalError(err) && strings.Contains(err.Error(), "failed calling webhook") {
		if live, failure := target.Get(ctx, own.GetName(), metav1.GetOptions{}); failure == nil && holds(live.Object, own.Object) {
			return nil
		}
	}
	return err
}

// holds tells whether a JSON value has all that is wanted, with defaults beside it.
func holds(have, want any) bool {
	switch want := want.(type) {
	case nil:
		return true
	case map[string]any:
		fields, _ := have.(map[string]any)
		for name, value := range want {
			if !holds(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := have.([]any)
		return slices.EqualFunc(items, want, holds)
	}
	return have == want
}
