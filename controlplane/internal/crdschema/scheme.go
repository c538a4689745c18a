package crdschema

import (
	"errors"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/install"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
)

// Scheme has the types of apiextensions.k8s.io. Its conversions pack and unpack.
func (t *Table) Scheme() *runtime.Scheme { return t.scheme() }

func (t *Table) newScheme() *runtime.Scheme {
	scheme, core := runtime.NewScheme(), runtimeschema.GroupVersion{Version: "v1"}
	install.Install(scheme)
	metav1.AddToGroupVersion(scheme, core)
	scheme.AddUnversionedTypes(core, &metav1.Status{}, &metav1.WatchEvent{}, &metav1.APIResourceList{})
	utilruntime.Must(errors.Join(
		addConversion(scheme, t.toInternal), addConversion(scheme, t.toV1),
		addConversion(scheme, func(in *apiextensions.CustomResourceDefinitionList, out *apiextensionsv1.CustomResourceDefinitionList) error {
			out.ListMeta, out.Items = in.ListMeta, make([]apiextensionsv1.CustomResourceDefinition, len(in.Items))
			for i := range in.Items {
				if err := t.toV1(&in.Items[i], &out.Items[i]); err != nil {
					return err
				}
			}
			return nil
		})))
	return scheme
}

func addConversion[A, B any](scheme *runtime.Scheme, convert func(in *A, out *B) error) error {
	return scheme.AddConversionFunc((*A)(nil), (*B)(nil), func(in, out any, _ conversion.Scope) error { return convert(in.(*A), out.(*B)) })
}

func (t *Table) toInternal(in *apiextensionsv1.CustomResourceDefinition, out *apiextensions.CustomResourceDefinition) error {
	packed, err := t.rewrite(in, t.packed)
	if err != nil {
		return err
	}
	return apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(packed, out, nil)
}

func (t *Table) toV1(in *apiextensions.CustomResourceDefinition, out *apiextensionsv1.CustomResourceDefinition) error {
	if err := apiextensionsv1.Convert_apiextensions_CustomResourceDefinition_To_v1_CustomResourceDefinition(in, out, nil); err != nil {
		return err
	}
	whole, err := t.Unpack(out)
	if err == nil {
		*out = *whole
	}
	return err
}

// TypeConverter shows the field manager packed schemas. That changes no owner, as spec.versions is an atomic list.
func (t *Table) TypeConverter(whole managedfields.TypeConverter) managedfields.TypeConverter {
	return typeConverter{whole, t}
}

type typeConverter struct {
	managedfields.TypeConverter
	table *Table
}

func (c typeConverter) ObjectToTyped(obj runtime.Object, options ...typed.ValidationOptions) (_ *typed.TypedValue, err error) {
	switch crd := obj.(type) {
	case *apiextensionsv1.CustomResourceDefinition:
		obj, err = c.table.rewrite(crd, c.table.packed)
	case *unstructured.Unstructured:
		// The library finds and reports what is wrong with a schema.
		if _, err = c.TypeConverter.ObjectToTyped(crd, options...); err == nil {
			obj, err = c.packUnstructured(crd.DeepCopy())
		}
	}
	if err != nil {
		return nil, err
	}
	return c.TypeConverter.ObjectToTyped(obj, options...)
}

func (c typeConverter) packUnstructured(crd *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	field, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
	versions, _ := field.([]any)
	for _, item := range versions {
		version, _ := item.(map[string]any)
		validation, _ := version["schema"].(map[string]any)
		content, found := validation["openAPIV3Schema"].(map[string]any)
		if !found {
			continue
		}
		var given props
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, &given); err != nil {
			return nil, err
		}
		s, err := c.table.schemaOf(&given)
		if err != nil {
			return nil, err
		}
		if validation["openAPIV3Schema"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(c.table.packed(s)); err != nil {
			return nil, err
		}
	}
	return crd, nil
}
