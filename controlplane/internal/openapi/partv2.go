package openapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"

	gnostic "github.com/google/gnostic-models/openapiv2"
	"google.golang.org/protobuf/proto"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// sectionsV2 are the members of a document that CRDs add to.
var sectionsV2 = []string{"paths", "parameters", "definitions"}

// entries holds an encoded document by section and name. The section "" has the rest of it, under the name "".
type entries map[string]map[string][]byte

// partV2 is what the built-in APIs or one CRD add to /openapi/v2. Each of its entries is encoded
// by itself, once for each format, so that a document is put together by copying bytes.
type partV2 struct {
	json     entries
	protobuf func() (entries, error)
}

func newPartV2(document *spec.Swagger) (*partV2, error) {
	rest := *document
	rest.Paths, rest.Parameters, rest.Definitions = nil, nil, nil
	encoded := entries{}
	err := errors.Join(
		encodeSection(encoded, "", map[string]*spec.Swagger{"": &rest}), encodeSection(encoded, "paths", document.Paths.Paths),
		encodeSection(encoded, "parameters", document.Parameters), encodeSection(encoded, "definitions", document.Definitions))
	return &partV2{encoded, sync.OnceValues(func() (entries, error) { return toProtobuf(encoded) })}, err
}

func encodeSection[T json.Marshaler](into entries, section string, values map[string]T) (err error) {
	into[section] = map[string][]byte{}
	for name, value := range values {
		if into[section][name], err = value.MarshalJSON(); err != nil {
			return err
		}
	}
	return nil
}

// toProtobuf makes each entry a Document of its own. In protobuf, messages are merged by concatenating them.
func toProtobuf(encoded entries) (entries, error) {
	text, err := joinJSON(encoded)
	if err != nil {
		return nil, err
	}
	document, err := gnostic.ParseDocument(text)
	if err != nil {
		return nil, err
	}
	result := entries{"": {}, "paths": {}, "parameters": {}, "definitions": {}}
	add := func(section, name string, entry *gnostic.Document) {
		if err == nil {
			result[section][name], err = proto.Marshal(entry)
		}
	}
	for _, path := range document.GetPaths().GetPath() {
		add("paths", path.Name, &gnostic.Document{Paths: &gnostic.Paths{Path: []*gnostic.NamedPathItem{path}}})
	}
	for _, parameter := range document.GetParameters().GetAdditionalProperties() {
		add("parameters", parameter.Name, &gnostic.Document{Parameters: &gnostic.ParameterDefinitions{AdditionalProperties: []*gnostic.NamedParameter{parameter}}})
	}
	for _, schema := range document.GetDefinitions().GetAdditionalProperties() {
		add("definitions", schema.Name, &gnostic.Document{Definitions: &gnostic.Definitions{AdditionalProperties: []*gnostic.NamedSchema{schema}}})
	}
	document.Paths, document.Parameters, document.Definitions = nil, nil, nil
	add("", "", document)
	return result, err
}

// add takes the other's entries, but for those whose names are taken.
func (e entries) add(other entries) {
	for section, named := range other {
		if e[section] == nil {
			e[section] = map[string][]byte{}
		}
		for name, data := range named {
			if _, taken := e[section][name]; !taken {
				e[section][name] = data
			}
		}
	}
}

func joinJSON(e entries) ([]byte, error) {
	var rest map[string]json.RawMessage
	if err := json.Unmarshal(e[""][""], &rest); err != nil {
		return nil, err
	}
	members := map[string][]byte{}
	for name, value := range rest {
		members[name] = value
	}
	for _, section := range sectionsV2 {
		members[section] = jsonObject(e[section])
	}
	return jsonObject(members), nil
}

// jsonObject writes members that are JSON already. encoding/json would parse each of them again.
func jsonObject(members map[string][]byte) []byte {
	pieces := [][]byte{[]byte("{")}
	for i, name := range slices.Sorted(maps.Keys(members)) {
		if i > 0 {
			pieces = append(pieces, []byte(","))
		}
		quoted, _ := json.Marshal(name) // A string cannot fail.
		pieces = append(pieces, quoted, []byte(":"), members[name])
	}
	return bytes.Join(append(pieces, []byte("}")), nil)
}

func joinProtobuf(e entries) ([]byte, error) {
	pieces := [][]byte{e[""][""]}
	for _, section := range sectionsV2 {
		for _, name := range slices.Sorted(maps.Keys(e[section])) {
			pieces = append(pieces, e[section][name])
		}
	}
	return bytes.Join(pieces, nil), nil
}
