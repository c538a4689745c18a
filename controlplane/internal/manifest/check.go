package manifest

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/minicp-dev/minicp/internal/quantity"
	"github.com/minicp-dev/minicp/internal/strictjson"
)

// check rejects what must not reach a server: a quantity that could hang it, and a
// malformed Secret, whose values it would quote in its answer.
func check(obj *unstructured.Unstructured) error {
	typed, err := scheme.Scheme.New(obj.GroupVersionKind())
	if err != nil {
		// Only the server knows the fields of a custom resource.
		return nil
	}
	data, err := obj.MarshalJSON()
	if err != nil {
		return err
	}
	if _, isSecret := typed.(*corev1.Secret); !isSecret {
		return quantity.CheckJSON(data, reflect.TypeOf(typed))
	}
	if err := cmp.Or(checkSecretValues(obj, "data"), checkSecretValues(obj, "stringData")); err != nil {
		return err
	}
	return strictjson.Decode(data, typed)
}

func checkSecretValues(secret *unstructured.Unstructured, section string) error {
	values, ok := secret.Object[section].(map[string]any)
	if !ok && secret.Object[section] != nil {
		return fmt.Errorf("%s needs keys and values", section)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		text, ok := values[key].(string)
		if !ok && values[key] != nil {
			return fmt.Errorf("%s.%s needs text: put the value in quotes", section, key)
		}
		if _, err := base64.StdEncoding.DecodeString(text); err != nil && section == "data" {
			return fmt.Errorf("data.%s is not base64: encode it, or move it to stringData", key)
		}
	}
	return nil
}
