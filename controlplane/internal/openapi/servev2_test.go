package openapi

import (
	"encoding/json"
	"errors"
	"testing"

	gnostic "github.com/google/gnostic-models/openapiv2"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdlisters "k8s.io/apiextensions-apiserver/pkg/client/listers/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

func got[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func establishedCRD(plural, kind, field string, generation int64) *apiextensionsv1.CustomResourceDefinition {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	crd.Name, crd.UID, crd.Generation = plural+".example.com", types.UID(plural), generation
	crd.Spec = apiextensionsv1.CustomResourceDefinitionSpec{
		Group: "example.com", Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: plural, Kind: kind, ListKind: kind + "List"},
		Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{Name: "v1", Served: true, Schema: &apiextensionsv1.CustomResourceValidation{
			OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", Properties: map[string]apiextensionsv1.JSONSchemaProps{field: {Type: "string"}}},
		}}},
	}
	crd.Status.Conditions = []apiextensionsv1.CustomResourceDefinitionCondition{{Type: apiextensionsv1.Established, Status: apiextensionsv1.ConditionTrue}}
	return crd
}

func TestAChangedCRDRebuildsOnlyItsPartOfV2(t *testing.T) {
	crds := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	base := &spec.Swagger{SwaggerProps: spec.SwaggerProps{Swagger: "2.0", Info: info("v1"), Paths: &spec.Paths{}, Definitions: spec.Definitions{"built-in": *spec.StringProperty()}}}
	s := &serviceV2{builtIn: base, Service: &Service{CRDs: crdlisters.NewCustomResourceDefinitionLister(crds), Extensions: func() []Extension { return nil }}}
	gadgets, unchanged := establishedCRD("gadgets", "Gadget", "size", 1), crdGeneration{"gadgets", 1}
	var first *partV2
	for generation, field := range []string{"size", "colour"} {
		widgets := establishedCRD("widgets", "Widget", field, int64(generation))
		if err := crds.Replace([]any{gadgets, widgets}, ""); err != nil {
			t.Fatal(err)
		}
		text := got(s.current(mediaJSON)).data
		var have, want map[string]any
		whole := got(withCustomV2(got(withCustomV2(base, gadgets)), widgets))
		if err := errors.Join(json.Unmarshal(text, &have), json.Unmarshal(got(whole.MarshalJSON()), &want)); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, have); diff != "" {
			t.Errorf("the parts differ from the document built whole:\n%s", diff)
		}
		var decoded gnostic.Document
		if err := proto.Unmarshal(got(s.current(mediaProtobufV2)).data, &decoded); err != nil || !proto.Equal(&decoded, got(gnostic.ParseDocument(text))) {
			t.Errorf("the protobuf form differs from the JSON (%v)", err)
		}
		if first == nil {
			first = s.crdParts[unchanged]
		}
	}
	if first == nil || s.crdParts[unchanged] != first || len(s.crdParts) != 2 {
		t.Errorf("the part of the unchanged CRD was %p, and the parts now are %v", first, s.crdParts)
	}
}
