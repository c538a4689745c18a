package manifest

import (
	"bytes"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/minicp-dev/minicp/internal/strictjson"
)

// clientSideManager marks an object that has been applied client-side. It is applied so
// from then on, because server-side apply would not remove the fields set that way.
const clientSideManager = Manager + "-client-side-apply"

// applyClientSide does what plain `kubectl apply` does. It creates the object, or patches
// it by comparing own with live and with what was applied last, which an annotation keeps.
func applyClientSide(ctx context.Context, target dynamic.ResourceInterface, live, own *unstructured.Unstructured) error {
	applied, err := own.MarshalJSON()
	if err != nil {
		return err
	}
	annotated := own.DeepCopy()
	// Charts often render the key with nothing under it.
	if annotations, _, _ := unstructured.NestedFieldNoCopy(own.Object, "metadata", "annotations"); annotations == nil {
		annotated.SetAnnotations(map[string]string{})
	}
	if err := unstructured.SetNestedField(annotated.Object, string(applied), "metadata", "annotations", corev1.LastAppliedConfigAnnotation); err != nil {
		return err
	}
	if live == nil {
		_, err := target.Create(ctx, annotated, createOptions(clientSideManager))
		return err
	}
	last, err := lastApplied(live)
	if err != nil {
		return err
	}
	// Two list items with one key look like a change to the patch library.
	if bytes.Equal(last, applied) && holds(live.Object, own.Object) {
		return nil
	}
	if _, patch, err := threeWayPatch(last, own, live); err != nil || string(patch) == "{}" && !clientSide(live) {
		return err
	}
	patchType, patch, err := threeWayPatch(last, annotated, live)
	if err != nil || string(patch) == "{}" {
		return err
	}
	_, err = target.Patch(ctx, own.GetName(), patchType, patch, metav1.PatchOptions{FieldManager: clientSideManager, FieldValidation: metav1.FieldValidationStrict})
	return err
}

func threeWayPatch(last []byte, own, live *unstructured.Unstructured) (types.PatchType, []byte, error) {
	wanted, ownErr := own.MarshalJSON()
	current, liveErr := live.MarshalJSON()
	if err := errors.Join(ownErr, liveErr); err != nil {
		return "", nil, err
	}
	builtIn, err := scheme.Scheme.New(own.GroupVersionKind())
	if err != nil {
		patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(last, wanted, current)
		return types.MergePatchType, patch, err
	}
	// The patch library's errors quote whole objects, and do not name an unknown field.
	if err := strictjson.Decode(wanted, builtIn); err != nil {
		return "", nil, err
	}
	mergeKeys, err := strategicpatch.NewPatchMetaFromStruct(builtIn)
	if err != nil {
		return "", nil, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(last, wanted, current, mergeKeys, true)
	return types.StrategicMergePatchType, patch, err
}

// lastApplied returns what Apply last set in an object, in either way, or nil.
func lastApplied(live *unstructured.Unstructured) ([]byte, error) {
	if clientSide(live) {
		return []byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), nil
	}
	entries := live.GetManagedFields()
	i := slices.IndexFunc(entries, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == Manager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.FieldsV1 != nil
	})
	if i < 0 {
		return nil, nil
	}
	var owned fieldpath.Set
	if err := owned.FromJSON(entries[i].FieldsV1.GetRawReader()); err != nil {
		return nil, err
	}
	converter := managedfields.NewDeducedTypeConverter()
	if scheme.Scheme.Recognizes(live.GroupVersionKind()) {
		converter = applyconfigurations.NewTypeConverter(scheme.Scheme)
	}
	value, err := converter.ObjectToTyped(live, typed.AllowDuplicates)
	if err != nil {
		return nil, err
	}
	return json.Marshal(value.ExtractItems(owned.Leaves()).AsValue().Unstructured())
}

func clientSide(live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == clientSideManager })
}
