package manifest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/internal/applyorder"
	"github.com/minicp-dev/minicp/internal/claimstate"
)

// Manager owns the fields that Apply sets.
const Manager = "minicp"

// Apply makes the cluster hold the objects. One without a namespace goes in the default one.
// It uses server-side apply, and client-side apply for an object that only that takes.
func Apply(ctx context.Context, typed kubernetes.Interface, client dynamic.Interface, objects []Object) error {
	served := map[string][]metav1.APIResource{}
	for _, obj := range slices.SortedStableFunc(slices.Values(objects), func(a, b Object) int { return cmp.Compare(applyorder.Of(a.GetKind()), applyorder.Of(b.GetKind())) }) {
		isKind := func(r metav1.APIResource) bool { return r.Kind == obj.GetKind() && !strings.Contains(r.Name, "/") }
		version := obj.GetAPIVersion()
		if !slices.ContainsFunc(served[version], isKind) {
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
		if err := apply(ctx, typed.Discovery().RESTClient(), client, served[version][i], obj); err != nil {
			return fmt.Errorf("%s: %w", obj.Source, err)
		}
		if obj.GroupVersionKind().GroupKind() == apiextensionsv1.Kind("CustomResourceDefinition") {
			if err := awaitCRD(ctx, typed.Discovery(), client, obj); err != nil {
				return fmt.Errorf("%s: %w", obj.Source, err)
			}
		}
	}
	return nil
}

// collection is the objects of one resource in one namespace.
type collection struct {
	dynamic.ResourceInterface
	raw  rest.Interface
	path string
}

const metadataOrJSON = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"

// applyPatch asks for the metadata alone, as reading a large CRD back takes as long as all the rest.
func (c collection) applyPatch(ctx context.Context, name string, body []byte) error {
	options := &metav1.PatchOptions{FieldManager: Manager, Force: new(true), FieldValidation: metav1.FieldValidationStrict}
	return c.raw.Patch(types.ApplyPatchType).AbsPath(c.path, name).SetHeader("Accept", metadataOrJSON).
		SpecificallyVersionedParams(options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Body(body).Do(ctx).Error()
}

func apply(ctx context.Context, raw rest.Interface, client dynamic.Interface, resource metav1.APIResource, obj Object) error {
	namespace := ""
	if resource.Namespaced {
		namespace = cmp.Or(obj.GetNamespace(), metav1.NamespaceDefault)
	}
	target := collection{ResourceInterface: client.Resource(obj.GroupVersionKind().GroupVersion().WithResource(resource.Name)).Namespace(namespace), raw: raw}
	target.path = path.Join("/apis", obj.GetAPIVersion())
	if obj.GroupVersionKind().Group == "" {
		target.path = path.Join("/api", obj.GetAPIVersion())
	}
	if namespace != "" {
		target.path = path.Join(target.path, "namespaces", namespace)
	}
	target.path = path.Join(target.path, resource.Name)
	// What `kubectl get -o yaml` adds would tie the object to the cluster that it came from.
	own := &unstructured.Unstructured{Object: maps.Clone(obj.Object)}
	if metadata, found := obj.Object["metadata"]; found {
		own.Object["metadata"] = runtime.DeepCopyJSONValue(metadata)
	}
	own.SetManagedFields(nil)
	own.SetResourceVersion("")
	own.SetUID("")
	own.SetNamespace(namespace)
	unstructured.RemoveNestedField(own.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	if own.GetName() == "" {
		_, err := target.Create(ctx, own, createOptions(Manager))
		return err
	}
	live, err := target.Get(ctx, own.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		live = nil
	} else if err != nil {
		return err
	}
	err = write(ctx, target, live, own)
	switch {
	case err == nil || live == nil:
	case apierrors.IsInvalid(err) && isBuiltInClass(live):
		return replace(ctx, target, live, own)
	case strings.Contains(err.Error(), "failed calling webhook") && holds(live.Object, own.Object):
		// On a second start, the webhooks of these very manifests are in force before their server is up.
		return nil
	}
	return err
}

func createOptions(manager string) metav1.CreateOptions {
	return metav1.CreateOptions{FieldManager: manager, FieldValidation: metav1.FieldValidationStrict}
}

// write applies own over live, which is nil if there is no such object.
func write(ctx context.Context, target collection, live, own *unstructured.Unstructured) error {
	if live != nil && clientSide(live) {
		return applyClientSide(ctx, target, live, own)
	}
	body, err := own.MarshalJSON()
	if err != nil {
		return err
	}
	switch err = target.applyPatch(ctx, own.GetName(), body); {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "failed to create typed"):
		// A list has two items with one key, or a field is unknown, which the other way says more clearly.
		return applyClientSide(ctx, target, live, own)
	case live != nil && (apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)):
		// kubectl sends nothing for an unchanged object, so no newer policy rejects it. It
		// also drops defaults that a change rules out, as with a Deployment's strategy.
		if applyClientSide(ctx, target, live, own) == nil {
			return nil
		}
	}
	return err
}

// isBuiltInClass tells the StorageClass that minicp adds, and Kubernetes does not. A user's class of the same name replaces it.
func isBuiltInClass(obj *unstructured.Unstructured) bool {
	provisioner, _, _ := unstructured.NestedString(obj.Object, "provisioner")
	return obj.GetKind() == "StorageClass" && obj.GetName() == claimstate.StandardClass && provisioner == claimstate.Provisioner
}

// replace deletes live only if the server would take own in its place.
func replace(ctx context.Context, target collection, live, own *unstructured.Unstructured) error {
	trial := createOptions(Manager)
	trial.DryRun = []string{metav1.DryRunAll}
	if _, err := target.Create(ctx, own, trial); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	if err := target.Delete(ctx, live.GetName(), *metav1.NewPreconditionDeleteOptions(string(live.GetUID()))); err != nil {
		return err
	}
	return write(ctx, target, nil, own)
}

// holds tells whether a JSON value contains all wanted fields. It may have more, such as defaults.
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
