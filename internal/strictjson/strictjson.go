// Package strictjson decodes JSON as strictly as the API server does.
package strictjson

import (
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/json"

	"github.com/minicp-dev/minicp/internal/quantity"
)

// Decode minds the case of names, and names the first field that is unknown or repeated.
// It rejects a quantity that is out of range before parsing it.
func Decode(data []byte, into runtime.Object) error {
	if err := quantity.CheckJSON(data, reflect.TypeOf(into)); err != nil {
		return err
	}
	strict, err := json.UnmarshalStrict(data, into)
	if err == nil && len(strict) > 0 {
		return strict[0]
	}
	return err
}
