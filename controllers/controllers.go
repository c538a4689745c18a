// Package controllers is the explicit list of minicp's built-in controllers. It
// is no part of minicp's stable API.
package controllers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/minicp-dev/minicp/controllers/internal/replicaset"
	"github.com/minicp-dev/minicp/controllers/reconcile"
)

// Controller is one switchable controller.
type Controller struct {
	// Name is what --controllers calls it.
	Name string
	// Component is the source of its events, and the name of its service account.
	Component string
	New       func(reconcile.Env) reconcile.Part
}

// All lists every controller.
func All() []Controller {
	return []Controller{
		{"replicaset", "replicaset-controller", replicaset.New},
	}
}

// Select picks from the known names by a list of switches: "*" for all, a name to
// add one and "-name" to leave one out. An empty list, or one that only leaves
// out, starts from all. "-*" is none.
func Select(known, switches []string) (map[string]bool, error) {
	all := !slices.ContainsFunc(switches, func(s string) bool { return !strings.HasPrefix(s, "-") || s == "-*" }) ||
		slices.Contains(switches, "*")
	on := map[string]bool{}
	for _, name := range known {
		on[name] = (all || slices.Contains(switches, name)) && !slices.Contains(switches, "-"+name)
	}
	for _, s := range switches {
		if name := strings.TrimPrefix(s, "-"); name != "*" && !slices.Contains(known, name) {
			return nil, fmt.Errorf("unknown controller %q: choose from %s", name, strings.Join(slices.Sorted(slices.Values(known)), ", "))
		}
	}
	return on, nil
}
