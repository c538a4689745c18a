// Package imported has the annotations with which an import keeps the built-in components from undoing what it loaded.
package imported

import (
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// FrozenAnnotation holds the generation of a pod, a node or an autoscaler whose status stays as it was imported.
	FrozenAnnotation = "import.minicp.dev/frozen"
	// MissingOwnersAnnotation lists the UIDs of the owners that the import lacked, separated by commas.
	MissingOwnersAnnotation = "import.minicp.dev/missing-owners"
	// SimulatedAnnotation marks a StorageClass whose provisioner is simulated.
	SimulatedAnnotation = "import.minicp.dev/simulated"
	// StandInAnnotation marks an object that the import made up.
	StandInAnnotation = "import.minicp.dev/stand-in"
	// UnknownTopology is a label that no node has. A stand-in volume requires it if the real one kept its pod from scheduling.
	UnknownTopology = "import.minicp.dev/unknown-topology"
)

// Annotate sets an annotation.
func Annotate(obj metav1.Object, key, value string) {
	annotations := obj.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	obj.SetAnnotations(annotations)
}

// Freeze keeps an object's status as it is, until its generation changes.
func Freeze(obj metav1.Object) {
	Annotate(obj, FrozenAnnotation, strconv.FormatInt(obj.GetGeneration(), 10))
}

// Frozen reports whether an object's status has to stay as it is.
func Frozen(obj metav1.Object) bool {
	generation, frozen := obj.GetAnnotations()[FrozenAnnotation]
	return frozen && generation == strconv.FormatInt(obj.GetGeneration(), 10)
}

// OwnerMissing reports whether an owner of obj exists only in the cluster that obj was imported from.
func OwnerMissing(obj metav1.Object, owner types.UID) bool {
	missing, some := obj.GetAnnotations()[MissingOwnersAnnotation]
	return some && slices.Contains(strings.Split(missing, ","), string(owner))
}
