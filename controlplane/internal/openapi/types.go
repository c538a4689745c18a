package openapi

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kube-openapi/pkg/schemaconv"
	"k8s.io/kube-openapi/pkg/validation/spec"
	mergeschema "sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/minicp-dev/minicp/controlplane/internal/olderapi"
)

// typeDef is one definition as server-side apply needs it. Kinds share most of theirs.
type typeDef struct {
	types        []mergeschema.TypeDef
	dependencies []string
}

func (m *Models) typeDef(name string) (typeDef, error) {
	return once(&m.typeDefs, name, func() (typeDef, error) {
		parsed, err := definition(refsV3, name)
		if err != nil {
			return typeDef{}, err
		}
		// A Go object always has a status, even in a version whose kind had none yet.
		olderapi.Adjust(name, &parsed.Schema, "status")
		converted, err := schemaconv.ToSchemaFromOpenAPI(map[string]*spec.Schema{name: &parsed.Schema}, false)
		if err != nil {
			return typeDef{}, err
		}
		return typeDef{converted.Types, parsed.Dependencies}, nil
	})
}

// Type returns a kind's schema for server-side apply. It is built when the kind is first written.
func (m *Models) Type(kind schema.GroupVersionKind) (typed.ParseableType, error) {
	if !m.scheme().Recognizes(kind) {
		return typed.ParseableType{}, runtime.NewNotRegisteredErrForKind("minicp", kind)
	}
	return once(&m.kinds, kind, func() (typed.ParseableType, error) {
		root, err := m.scheme().ToOpenAPIDefinitionName(kind)
		if err != nil {
			return typed.ParseableType{}, err
		}
		all, names, added := &mergeschema.Schema{}, []string{root}, sets.New[string]()
		for i := 0; i < len(names); i++ {
			def, err := m.typeDef(names[i])
			if err != nil {
				return typed.ParseableType{}, err
			}
			for _, t := range def.types {
				if !added.Has(t.Name) {
					all.Types = append(all.Types, t)
					added.Insert(t.Name)
				}
			}
			for _, name := range def.dependencies {
				if !slices.Contains(names, name) {
					names = append(names, name)
				}
			}
		}
		return typed.ParseableType{Schema: all, TypeRef: mergeschema.TypeRef{NamedType: &root}}, nil
	})
}

// ObjectToTyped implements managedfields.TypeConverter.
func (m *Models) ObjectToTyped(obj runtime.Object, options ...typed.ValidationOptions) (*typed.TypedValue, error) {
	t, err := m.Type(obj.GetObjectKind().GroupVersionKind())
	if err != nil {
		return nil, err
	}
	if loose, ok := obj.(*unstructured.Unstructured); ok {
		return t.FromUnstructured(loose.UnstructuredContent(), options...)
	}
	if !slices.Contains(options, typed.AllowDuplicates) {
		return t.FromStructured(obj, options...)
	}
	// A Go value fits the schema of its own type, so duplicates are all that validation could find.
	content, err := value.NewValueReflect(obj)
	return typed.AsTypedUnvalidated(content, t.Schema, t.TypeRef), err
}

// TypedToObject implements managedfields.TypeConverter. This direction needs no schema.
func (m *Models) TypedToObject(content *typed.TypedValue) (runtime.Object, error) {
	return managedfields.NewDeducedTypeConverter().TypedToObject(content)
}
