// Package openapi describes the served types, to clients and to server-side
// apply. Everything is built on first use, from definitions that `make generate` writes.
package openapi

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"sync"

	utilopenapi "k8s.io/apiserver/pkg/util/openapi"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/minicp-dev/minicp/controlplane/internal/olderapi"
)

//go:embed definitions.jsonl
var definitionLines []byte

// lines finds each definition's line by the name that it starts with.
var lines = sync.OnceValue(func() map[string][]byte {
	byName := map[string][]byte{}
	for line := range bytes.Lines(definitionLines) {
		name, _, _ := bytes.Cut(bytes.TrimPrefix(line, []byte(`{"name":"`)), []byte(`"`))
		byName[string(name)] = line
	}
	return byName
})

const (
	refsV3 = "#/components/schemas/"
	refsV2 = "#/definitions/"
)

// definitions parses the named definitions and all that they refer to. The
// result is the caller's own, as the document builders write to it.
func definitions(refs string, names ...string) (map[string]common.OpenAPIDefinition, error) {
	parsed := map[string]common.OpenAPIDefinition{}
	for len(names) > 0 {
		name := names[0]
		names = names[1:]
		if _, done := parsed[name]; done {
			continue
		}
		one, err := definition(refs, name)
		if err != nil {
			return nil, err
		}
		olderapi.Adjust(name, &one.Schema)
		parsed[name] = one
		names = append(names, one.Dependencies...)
	}
	// This leaves out the enums if the gate OpenAPIEnums is off.
	return utilopenapi.GetOpenAPIDefinitionsWithoutDisabledFeatures(constant(parsed))(nil), nil
}

func definition(refs, name string) (none common.OpenAPIDefinition, _ error) {
	line := lines()[name]
	if line == nil {
		return none, fmt.Errorf("no OpenAPI definition of %s: run make generate", name)
	}
	if refs != refsV3 {
		line = bytes.ReplaceAll(line, []byte(refsV3), []byte(refs))
	}
	var entry struct {
		Dependencies []string     `json:"dependencies"`
		Schema       spec.Schema  `json:"schema"`
		V2           *spec.Schema `json:"v2"`
	}
	if err := json.Unmarshal(line, &entry); err != nil {
		return none, fmt.Errorf("OpenAPI definition of %s: %w", name, err)
	}
	if entry.V2 != nil {
		entry.Schema.AddExtension(common.ExtensionV2Schema, *entry.V2)
	}
	return common.OpenAPIDefinition{Schema: entry.Schema, Dependencies: entry.Dependencies}, nil
}
