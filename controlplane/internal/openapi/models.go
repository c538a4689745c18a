package openapi

import (
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	apiopenapi "k8s.io/apiserver/pkg/endpoints/openapi"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/kube-openapi/pkg/common"
)

// Models is the built-in types' schemas. It holds only immutable results, so all
// clusters of a process share one.
type Models struct {
	scheme    func() *runtime.Scheme
	namer     func() *apiopenapi.DefinitionNamer
	kinds     sync.Map // schema.GroupVersionKind to func() (typed.ParseableType, error)
	typeDefs  sync.Map // a definition's name to func() (typeDef, error)
	documents sync.Map // path to func() ([]byte, error)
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

func once[K comparable, V any](results *sync.Map, key K, compute func() (V, error)) (V, error) {
	result, found := results.Load(key)
	if !found {
		result, _ = results.LoadOrStore(key, sync.OnceValues(compute))
	}
	return result.(func() (V, error))()
}
