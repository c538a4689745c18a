// Package strictjson decodes JSON as strictly as the API server does.
package strictjson

import (
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/json"
)

// Decode minds the case of names, and names the first field that is unknown or repeated.
func Decode(data []byte, into runtime.Object) error {
	strict, err := json.UnmarshalStrict(data, into)
	if err == nil && len(strict) > 0 {
		return strict[0]
	}
	return err
}
