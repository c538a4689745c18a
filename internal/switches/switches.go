// Package switches reads the lists that --feature-gates and --runtime-config take.
package switches

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Map is a flag's value: NAME=true,OTHER=false. A name alone means true. A repeated flag adds to the list.
type Map map[string]bool

// Set implements flag.Value. After an error it has added nothing.
func (m *Map) Set(list string) error {
	added := Map{}
	for entry := range strings.SplitSeq(list, ",") {
		name, value, hasValue := strings.Cut(entry, "=")
		// kube-apiserver lets a gate name its component.
		name = strings.TrimPrefix(strings.TrimSpace(name), "kube:")
		on, err := strconv.ParseBool(strings.TrimSpace(value))
		switch {
		case name == "" && !hasValue:
		case hasValue && err != nil:
			return fmt.Errorf("%q is not NAME=true or NAME=false", entry)
		default:
			added[name] = on || !hasValue
		}
	}
	if *m == nil {
		*m = Map{}
	}
	maps.Copy(*m, added)
	return nil
}

func (m *Map) String() string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(*m)) {
		entries = append(entries, fmt.Sprintf("%s=%t", name, (*m)[name]))
	}
	return strings.Join(entries, ",")
}

// Type implements pflag.Value.
func (*Map) Type() string { return "NAME=BOOL,..." }
