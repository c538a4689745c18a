// Command openapi turns openapi-gen's Go source into data, one definition a line.
// The server then parses only the few that a request needs, and nobody compiles
// three megabytes of literals. Run it through generate.sh.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"log"
	"maps"
	"os"
	"slices"

	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

type line struct {
	Name         string       `json:"name"`
	Dependencies []string     `json:"dependencies,omitempty"`
	Schema       spec.Schema  `json:"schema"`
	V2           *spec.Schema `json:"v2,omitempty"`
}

func main() {
	if err := write(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func write(args []string) error {
	if definitions == nil || len(args) != 1 {
		return errors.New("run generate.sh instead")
	}
	all := definitions(func(name string) spec.Ref { return spec.MustCreateRef("#/components/schemas/" + name) })
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		l := line{Name: name, Dependencies: all[name].Dependencies, Schema: all[name].Schema}
		if v2, ok := l.Schema.Extensions[common.ExtensionV2Schema].(spec.Schema); ok {
			l.V2 = &v2
			delete(l.Schema.Extensions, common.ExtensionV2Schema)
		}
		if err := encoder.Encode(l); err != nil {
			return err
		}
	}
	return os.WriteFile(args[0], out.Bytes(), 0o644)
}
