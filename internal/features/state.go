package features

// State is what a gate is in one version.
type State uint8

const (
	alpha State = 1 << iota
	beta
	stable
	deprecated
	on
	locked

	absent State = 0
)

type states = [versionCount]State

type gateHistory struct {
	name   string
	states states
}

// In returns the gate's state in a version from Oldest to Newest.
func (g Gate) In(minor Minor) State { return gates[g].states[minor-Oldest] }

// Exists tells whether the version has the gate.
func (s State) Exists() bool { return s != absent }

// Default tells whether the gate is on unless it is switched.
func (s State) Default() bool { return s&on != 0 }

// Locked tells whether the gate can only have its default.
func (s State) Locked() bool { return s&locked != 0 }

// Stage is "ALPHA", "BETA" or "DEPRECATED", or empty for a stable gate, as k8s.io/component-base spells them.
func (s State) Stage() string {
	switch {
	case s&alpha != 0:
		return "ALPHA"
	case s&beta != 0:
		return "BETA"
	case s&deprecated != 0:
		return "DEPRECATED"
	}
	return ""
}

// Dependency says that a gate can be on only if another is.
type Dependency struct{ Gate, Needs Gate }

// Dependencies lists those among the version's unlocked gates. The caller must not change the result.
func (m Minor) Dependencies() []Dependency { return dependencies[m-Oldest] }
