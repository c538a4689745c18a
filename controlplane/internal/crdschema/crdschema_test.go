package crdschema

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apiextensions-apiserver/pkg/registry/customresourcedefinition"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
)

const widgets = `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"widgets.example.com",
"annotations":{"applied":"{\"schema\":{\"openAPIV3Schema\":{}}}"}},
"spec":{"group":"example.com","scope":"Namespaced","names":{"plural":"widgets","kind":"Widget"},"versions":[
{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object","description":"a } \" <b> \\","required":[],
  "properties":{"size":{"type":"object","x-kubernetes-preserve-unknown-fields":true,"default":{"b":1, "a":2}}}}}},
{"name":"v2","served":true,"schema": {"openAPIV3Schema": {"type":"object"}}}]},"status":{"storedVersions":["v1"]}}`

func got[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestACRDIsStoredAsTheLibraryStoresIt(t *testing.T) {
	table, library := NewTable(), extensions.Codecs.LegacyCodec(apiextensionsv1.SchemeGroupVersion)
	want := runtime.EncodeOrDie(library, got(runtime.Decode(library, []byte(widgets))))
	for _, text := range []string{widgets, want, widgets} {
		packed := got(runtime.Decode(table.StorageCodec(), []byte(text)))
		if stored := runtime.EncodeOrDie(table.StorageCodec(), packed); stored != want {
			t.Errorf("stored\n%s\nwant\n%s", stored, want)
		}
		// A packed schema outlasts the table's memory of it.
		table.reset()
		if stored := runtime.EncodeOrDie(table.StorageCodec(), packed); stored != want {
			t.Errorf("after a reset stored\n%s\nwant\n%s", stored, want)
		}
	}
}

func TestAKnownSchemaCostsTheSameWhateverItsSize(t *testing.T) {
	codec := NewTable().StorageCodec()
	allocations := func(properties int) float64 {
		var more strings.Builder
		for i := range properties {
			fmt.Fprintf(&more, `"p%d":{"type":"string"},`, i)
		}
		data := []byte(strings.Replace(widgets, `"size":`, more.String()+`"size":`, 1))
		return testing.AllocsPerRun(5, func() { runtime.EncodeOrDie(codec, got(runtime.Decode(codec, data)).DeepCopyObject()) })
	}
	if small, large := allocations(1), allocations(2000); large > 2*small {
		t.Errorf("a small schema takes %v allocations, and a large one %v", small, large)
	}
}

type countingStrategy struct {
	rest.RESTCreateStrategy
	calls int
}

func (s *countingStrategy) Validate(ctx context.Context, obj runtime.Object) field.ErrorList {
	s.calls++
	return s.RESTCreateStrategy.Validate(ctx, obj)
}

func TestOnlyAValidCRDIsRemembered(t *testing.T) {
	table := NewTable()
	library := &countingStrategy{RESTCreateStrategy: customresourcedefinition.NewStrategy(table.Scheme())}
	for i, test := range []struct {
		from, to string
		valid    bool
		calls    int
	}{
		{"", "", true, 1}, {"", "", true, 1},
		{`"size":{"type":"object"`, `"size":{"type":"thing"`, false, 2}, {`"size":{"type":"object"`, `"size":{"type":"thing"`, false, 3},
		{`"plural":"widgets"`, `"plural":"gadgets"`, false, 4},
	} {
		crd := got(runtime.Decode(table.StorageCodec(), []byte(strings.Replace(widgets, test.from, test.to, 1)))).(*apiextensions.CustomResourceDefinition)
		crd.UID = uuid.NewUUID()
		if errs := (createStrategy{library, table}).Validate(t.Context(), crd); (len(errs) == 0) != test.valid || library.calls != test.calls {
			t.Errorf("case %d: %v after %d validations", i, errs, library.calls)
		}
	}
}
