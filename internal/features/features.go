// Package features says which version of Kubernetes the process serves, and which feature gates are on.
// Both are the whole process's, as in Kubernetes' libraries. The first cluster sets them before it builds
// anything, so do not read them while packages are initialized.
package features

import (
	"iter"
	"strconv"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/version"
)

// Minor is a version of Kubernetes: 35 is 1.35.
type Minor int

const versionCount = Newest - Oldest + 1

func (m Minor) String() string { return "1." + strconv.Itoa(int(m)) }

// Release returns the patch release that minicp reports for a version from Oldest to Newest.
func (m Minor) Release() *version.Version {
	return version.MajorMinor(1, uint(m)).WithPatch(patches[m-Oldest])
}

// Gate is a feature gate of Kubernetes.
type Gate int

func (g Gate) String() string { return gates[g].name }

// Gates yields the gates of all versions, in order of name.
func Gates() iter.Seq[Gate] {
	return func(yield func(Gate) bool) {
		for g := range gateCount {
			if !yield(g) {
				return
			}
		}
	}
}

// Set is a version with a value for each gate. Sets can be compared with ==.
type Set struct {
	minor Minor
	on    [gateCount]bool
}

// Defaults returns the gates as a version has them by default. Those that it lacks are off.
func Defaults(minor Minor) Set {
	set := Set{minor: minor}
	for g := range gateCount {
		set.on[g] = g.In(minor).Default()
	}
	return set
}

// With returns the set with one gate switched. It does not check locks or dependencies.
func (s Set) With(g Gate, on bool) Set {
	s.on[g] = on
	return s
}

// Version returns the set's version.
func (s *Set) Version() Minor { return s.minor }

// Enabled tells whether a gate is on in the set.
func (s *Set) Enabled(g Gate) bool { return s.on[g] }

var (
	standard = Defaults(Newest)
	chosen   atomic.Pointer[Set]
)

// Current returns the process's set, which is Defaults(Newest) until Use is called.
func Current() *Set {
	if set := chosen.Load(); set != nil {
		return set
	}
	return &standard
}

// Use makes a set the process's. Only tests call restore.
func Use(set Set) (restore func()) {
	previous := chosen.Swap(&set)
	return func() { chosen.Store(previous) }
}

// Enabled tells whether a gate is on. It is cheap enough for any loop.
func Enabled(g Gate) bool { return Current().on[g] }

// Version returns the version that is served.
func Version() Minor { return Current().minor }

// Since tells whether the version that is served is minor or later. It is for changes that Kubernetes made without a gate.
func Since(minor Minor) bool { return Version() >= minor }
