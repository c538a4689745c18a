// Package olderapi says how the schemas of an older version differ from the Go types, which are those of the newest.
// `make record` writes schemas.json from the OpenAPI documents of each version's API server.
package olderapi

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"sync"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/minicp-dev/minicp/controlplane/internal/gated"
	"github.com/minicp-dev/minicp/internal/features"
)

//go:embed schemas.json
var schemasJSON []byte

// difference is how one definition differs in a version.
type difference struct {
	// Unknown are the fields that the version does not have at all.
	Unknown []string `json:"unknown"`
	// Required replaces the list of required fields, unless it is nil.
	Required []string `json:"required"`
	// Enums replaces the allowed values of fields.
	Enums map[string][]any `json:"enums"`
}

var recorded = sync.OnceValue(func() (byName map[features.Minor]map[string]difference) {
	utilruntime.Must(json.Unmarshal(schemasJSON, &byName))
	return byName
})

// differences returns those of the served version, by the definition's name.
func differences() map[string]difference {
	if features.Version() == features.Newest {
		return nil
	}
	return recorded()[features.Version()]
}

// Adjust makes a definition's schema that of the served version, but leaves the kept fields in it.
func Adjust(name string, schema *spec.Schema, kept ...string) {
	d := differences()[name]
	for _, field := range d.Unknown {
		if !slices.Contains(kept, field) {
			delete(schema.Properties, field)
		}
	}
	if d.Required != nil {
		schema.Required = d.Required
	}
	for field, values := range d.Enums {
		property := schema.Properties[field]
		property.Enum = values
		schema.Properties[field] = property
	}
}

type planKey struct {
	root    reflect.Type
	version features.Minor
}

var plans sync.Map // planKey to *gated.Plan

// unknownFields returns the plan of the fields within a type that the served version lacks.
func unknownFields(root reflect.Type) *gated.Plan {
	byName := differences()
	if len(byName) == 0 || root == nil {
		return nil
	}
	key := planKey{root, features.Version()}
	plan, found := plans.Load(key)
	if !found {
		plan, _ = plans.LoadOrStore(key, gated.NewPlan(root, func(owner reflect.Type) []gated.Field {
			named, ok := reflect.New(owner).Interface().(util.OpenAPIModelNamer)
			if !ok || len(byName[named.OpenAPIModelName()].Unknown) == 0 {
				return nil
			}
			return []gated.Field{{Owner: owner, Names: byName[named.OpenAPIModelName()].Unknown}}
		}))
	}
	return plan.(*gated.Plan)
}

// HasUnknown tells whether a type has fields that the served version lacks.
func HasUnknown(t reflect.Type) bool { return unknownFields(t) != nil }

// DropUnknown clears those fields in an object.
func DropUnknown(obj any) { unknownFields(reflect.TypeOf(obj)).Clear(obj) }

// FindUnknown reports those fields in a JSON document of a type, in the words of the strict decoder.
func FindUnknown(data []byte, t reflect.Type) (errs []error) {
	var document any
	_ = json.Unmarshal(data, &document) // The real decoder reports what does not parse.
	for _, path := range slices.Sorted(slices.Values(unknownFields(t).Find(document, nil))) {
		errs = append(errs, fmt.Errorf("unknown field %q", path))
	}
	return errs
}
