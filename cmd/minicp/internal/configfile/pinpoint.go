package configfile

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/internal/suggest"
)

// pinpoint rewords an error of the strict decoder, which reads JSON and so knows no lines. It walks a YAML node beside
// its Go type, and names the line of the first part that does not decode.
func pinpoint(node *yaml.Node, want reflect.Type, name string) error {
	if node.Kind == yaml.AliasNode {
		return pinpoint(node.Alias, want, name)
	}
	wrong := func(needs string) error { return fmt.Errorf("line %d: %s needs %s", node.Line, name, needs) }
	fits := func(needs string) error {
		if convert(node, reflect.New(want).Interface()) != nil {
			return wrong(needs)
		}
		return nil
	}
	if node.Tag == "!!null" {
		return nil
	}
	if want == reflect.TypeFor[time.Duration]() {
		if convert(node, new(metav1.Duration)) != nil {
			return wrong("a duration with its unit, such as 200ms or 2s")
		}
		return nil
	}
	// A Fault decodes itself only to read durations, so its keys are walked like those of any struct.
	if own, ok := reflect.TypeAssert[json.Unmarshaler](reflect.New(want)); ok && want != reflect.TypeFor[controlplane.Fault]() {
		if err := convert(node, own); err != nil {
			return fmt.Errorf("line %d: %s: %w", node.Line, name, err)
		}
		return nil
	}
	switch want.Kind() {
	case reflect.Pointer:
		return pinpoint(node, want.Elem(), name)
	case reflect.Slice:
		if node.Kind != yaml.SequenceNode {
			return wrong("a list")
		}
		return pinpointEach(node.Content, want.Elem(), "each of "+name)
	case reflect.Map, reflect.Struct:
		if node.Kind != yaml.MappingNode {
			return wrong("keys and values")
		}
		return pinpointKeys(node, want, name)
	case reflect.String:
		return fits("text: put the value in quotes")
	case reflect.Bool:
		return fits("true or false")
	case reflect.Float64:
		return fits("a number")
	default:
		return fits("a whole number")
	}
}

func pinpointEach(nodes []*yaml.Node, want reflect.Type, name string) error {
	for _, node := range nodes {
		if err := pinpoint(node, want, name); err != nil {
			return err
		}
	}
	return nil
}

func pinpointKeys(node *yaml.Node, want reflect.Type, name string) (err error) {
	for pair := range slices.Chunk(node.Content, 2) {
		switch key, value := pair[0], pair[1]; {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			err = pinpointEach(value.Content, want, name)
		case key.Tag == "!!merge":
			err = pinpoint(value, want, name)
		case key.Tag != "!!str":
			err = fmt.Errorf("line %d: a key needs to be text: put it in quotes", key.Line)
		case want.Kind() == reflect.Map:
			err = pinpoint(value, want.Elem(), key.Value)
		default:
			fields := fieldsOf(want)
			if fields[key.Value] == nil {
				return fmt.Errorf("line %d: unknown key %q: the nearest is %q", key.Line, key.Value, suggest.Nearest(key.Value, slices.Sorted(maps.Keys(fields))))
			}
			err = pinpoint(value, fields[key.Value], key.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = field.Type
		}
	}
	return fields
}
