package binder

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

// modeSet has a bit for each access mode.
type modeSet uint8

const allModes = 1<<4 - 1

func modesOf(modes []corev1.PersistentVolumeAccessMode) (set modeSet) {
	for bit, mode := range [...]corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOncePod} {
		if slices.Contains(modes, mode) {
			set |= 1 << bit
		}
	}
	return set
}

// A place names a shelf by all that a match needs besides size. A volume lies at
// one place without a label and at one for each of its labels; a claim at just one.
type place struct {
	class, attributes string
	block             bool
	modes             modeSet
	label, value      string
}

func placeOfVolume(volume *corev1.PersistentVolume) place {
	return place{
		class: volumehelper.GetPersistentVolumeClass(volume), attributes: ptr.Deref(volume.Spec.VolumeAttributesClassName, ""),
		block: ptr.Deref(volume.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock, modes: modesOf(volume.Spec.AccessModes),
	}
}

func placeOfClaim(claim *corev1.PersistentVolumeClaim) place {
	return place{
		class: volumehelper.GetPersistentVolumeClaimClass(claim), attributes: ptr.Deref(claim.Spec.VolumeAttributesClassName, ""),
		block: ptr.Deref(claim.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock, modes: modesOf(claim.Spec.AccessModes),
	}
}

// withLabels returns the place itself, and then one for each label.
func (p place) withLabels(labels map[string]string) []place {
	places := []place{p}
	for p.label, p.value = range labels {
		places = append(places, p)
	}
	return places
}

// shelves keep lots in order of size and then of arrival.
type shelves map[place][]*lot

func order(l *lot, size, arrival int64) int {
	return cmp.Or(cmp.Compare(l.size, size), cmp.Compare(l.arrival, arrival))
}

func (s shelves) search(p place, size, arrival int64) int {
	i, _ := slices.BinarySearchFunc(s[p], size, func(l *lot, size int64) int { return order(l, size, arrival) })
	return i
}

func (s shelves) add(l *lot, places ...place) {
	l.places = places
	for _, p := range places {
		s[p] = slices.Insert(s[p], s.search(p, l.size, l.arrival), l)
	}
}

func (s shelves) remove(l *lot) {
	for _, p := range l.places {
		i := s.search(p, l.size, l.arrival)
		if s[p] = slices.Delete(s[p], i, i+1); len(s[p]) == 0 {
			delete(s, p)
		}
	}
	l.places = nil
}

// shortest returns whichever of the places has the fewest lots with these modes.
func (s shelves) shortest(places []place, modes modeSet) (best place) {
	for i, p := range places {
		if p.modes = modes; i == 0 || len(s[p]) < len(s[best]) {
			best = p
		}
	}
	return best
}

// largest returns the earliest of the largest acceptable lots up to a size, or nil.
func (s shelves) largest(p place, limit int64, accept func(*lot) bool) *lot {
	for end := s.search(p, limit, math.MaxInt64); end > 0; {
		start := s.search(p, s[p][end-1].size, math.MinInt64)
		if i := slices.IndexFunc(s[p][start:end], accept); i >= 0 {
			return s[p][start+i]
		}
		end = start
	}
	return nil
}
