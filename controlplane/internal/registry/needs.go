package registry

import "github.com/minicp-dev/minicp/internal/features"

// Needs says in which versions, and with which gates, a resource is served. The zero value is always.
type Needs struct {
	// Since is the first version that has the resource in a stable API version.
	Since features.Minor
	// Gates are those of the resource's feature. While one is off the resource is not served, unless it is Ungated.
	Gates   []features.Gate
	Ungated bool
}

// ServedFrom returns the needs of a resource that came with a version, and that gates can switch off.
func ServedFrom(minor features.Minor, gates ...features.Gate) Needs {
	return Needs{Since: minor, Gates: gates}
}

// ServedAnyway is for a resource whose gates switch only what acts on it.
func (n Needs) ServedAnyway() Needs {
	n.Ungated = true
	return n
}

// MetBy tells whether the resource is served with a version and its gates.
func (n Needs) MetBy(set *features.Set) bool {
	for _, gate := range n.Gates {
		if !set.Enabled(gate) && !n.Ungated {
			return false
		}
	}
	return set.Version() >= n.Since
}

// Versioned is a Declaration that differs among versions.
type Versioned interface {
	// NeedsOf returns the needs of a subresource, or for "" of the resource.
	NeedsOf(subresource string) Needs
	// JSONEditor returns the kind, and what turns its JSON into the served version's, or nil if they are the same.
	JSONEditor() (kind string, edit func(object map[string]any))
}

// NeedsOf implements Versioned.
func (k Kind[T]) NeedsOf(subresource string) Needs {
	if subresource == "" {
		return k.Needs
	}
	return k.SubresourceNeeds[subresource]
}

// OlderJSON is for a kind that an older version encodes in another way than the Go type does.
type OlderJSON struct {
	Before features.Minor
	Edit   func(object map[string]any)
}

// JSONEditor implements Versioned.
func (k Kind[T]) JSONEditor() (kind string, edit func(object map[string]any)) {
	if !features.Since(k.OlderJSON.Before) {
		edit = k.OlderJSON.Edit
	}
	return k.groupVersionKind().Kind, edit
}
