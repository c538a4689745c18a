// Package strictjson decodes JSON as strictly as the API server does.
package strictjson

import (
	"reflect"

	"sigs.k8s.io/json"

	"github.com/minicp-dev/minicp/internal/quantity"
)

// Decode is case-sensitive, and fails on the first unknown or duplicate field. It rejects an out-of-range quantity
// before parsing it.
func Decode(data []byte, into any) error {
	if err := quantity.CheckJSON(data, reflect.TypeOf(into)); err != nil {
		return err
	}
	strict, err := json.UnmarshalStrict(data, into)
	if err == nil && len(strict) > 0 {
		return strict[0]
	}
	return err
}
