// Package kinds declares every built-in kind: its defaults, validation, columns
// and subresources.
package kinds

import "github.com/minicp-dev/minicp/controlplane/internal/registry"

// All lists the declarations. Groups, and the versions of a group, appear in
// discovery in the order in which they first appear here.
func All() []registry.Declaration {
	return []registry.Declaration{
		configMaps(),
		replicaSets(),
	}
}
