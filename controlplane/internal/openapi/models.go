package openapi

import (
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	apiopenapi "k8s.io/apiserver/pkg/endpoints/openapi"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/kube-openapi/pkg/builder3"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
)

// Models is the built-in types' schemas. It holds finished results only, so all
// clusters of a process share one.
type Models struct {
	scheme     func() *runtime.Scheme
	namer      func() *apiopenapi.DefinitionNamer
	converters sync.Map // schema.GroupVersionKind to func() (managedfields.TypeConverter, error)
	documents  sync.Map // path to func() ([]byte, error)
}

// NewModels describes the types of a scheme that has no internal versions.
func NewModels(external func() *runtime.Scheme) *Models {
	m := &Models{scheme: sync.OnceValue(external)}
	m.namer = sync.OnceValue(func() *apiopenapi.DefinitionNamer { return apiopenapi.NewDefinitionNamer(m.scheme()) })
	return m
}

// Config returns a new builder configuration that knows the named definitions.
func (m *Models) Config(names ...string) (*common.OpenAPIV3Config, error) {
	known, err := definitions(refsV3, names...)
	if err != nil {
		return nil, err
	}
	return genericapiserver.DefaultOpenAPIV3Config(constant(known), m.namer()), nil
}

func constant(known map[string]common.OpenAPIDefinition) common.GetOpenAPIDefinitions {
	return func(common.ReferenceCallback) map[string]common.OpenAPIDefinition { return known }
}

// Schemas returns the schemas of a kind and of all that it holds.
func (m *Models) Schemas(kind schema.GroupVersionKind) (map[string]*spec.Schema, error) {
	name, err := m.scheme().ToOpenAPIDefinitionName(kind)
	if err != nil {
		return nil, err
	}
	config, err := m.Config(name)
	if err != nil {
		return nil, err
	}
	return builder3.BuildOpenAPIDefinitionsForResources(config, name)
}

// ObjectToTyped implements managedfields.TypeConverter, with a converter for
// each kind that is made when the kind is first written.
func (m *Models) ObjectToTyped(obj runtime.Object, options ...typed.ValidationOptions) (*typed.TypedValue, error) {
	kind := obj.GetObjectKind().GroupVersionKind()
	if !m.scheme().Recognizes(kind) {
		return nil, runtime.NewNotRegisteredErrForKind("minicp", kind)
	}
	converter, err := once(&m.converters, kind, func() (managedfields.TypeConverter, error) {
		schemas, err := m.Schemas(kind)
		if err != nil {
			return nil, err
		}
		return managedfields.NewTypeConverter(schemas, false)
	})
	if err != nil {
		return nil, err
	}
	return converter.ObjectToTyped(obj, options...)
}

// TypedToObject implements managedfields.TypeConverter. This direction needs no schema.
func (m *Models) TypedToObject(value *typed.TypedValue) (runtime.Object, error) {
	return managedfields.NewDeducedTypeConverter().TypedToObject(value)
}

func once[K comparable, V any](results *sync.Map, key K, compute func() (V, error)) (V, error) {
	result, found := results.Load(key)
	if !found {
		result, _ = results.LoadOrStore(key, sync.OnceValues(compute))
	}
	return result.(func() (V, error))()
}
