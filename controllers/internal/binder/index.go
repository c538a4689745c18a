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

// A bucket groups the volumes, or the claims, that have the same class, attributes class, volume mode and access
// modes, and optionally one label. A volume is in the bucket without a label, and in one more for each of its
// labels. A claim is in a single bucket: that of one label in its selector, or else the one without a label.
type bucket struct {
	class, attributes string
	block             bool
	modes             modeSet
	label, value      string
}

func bucketOfVolume(volume *corev1.PersistentVolume) bucket {
	return bucket{
		class: volumehelper.GetPersistentVolumeClass(volume), attributes: ptr.Deref(volume.Spec.VolumeAttributesClassName, ""),
		block: ptr.Deref(volume.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock, modes: modesOf(volume.Spec.AccessModes),
	}
}

func bucketOfClaim(claim *corev1.PersistentVolumeClaim) bucket {
	return bucket{
		class: volumehelper.GetPersistentVolumeClaimClass(claim), attributes: ptr.Deref(claim.Spec.VolumeAttributesClassName, ""),
		block: ptr.Deref(claim.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock, modes: modesOf(claim.Spec.AccessModes),
	}
}

// withLabels returns the bucket itself, followed by one bucket for each label.
func (p bucket) withLabels(labels map[string]string) []bucket {
	buckets := []bucket{p}
	for p.label, p.value = range labels {
		buckets = append(buckets, p)
	}
	return buckets
}

// sizeIndex keeps each bucket's entries sorted by size and then by arrival.
type sizeIndex map[bucket][]*entry

func compareSize(e *entry, size, arrival int64) int {
	return cmp.Or(cmp.Compare(e.size, size), cmp.Compare(e.arrival, arrival))
}

func (s sizeIndex) search(p bucket, size, arrival int64) int {
	i, _ := slices.BinarySearchFunc(s[p], size, func(e *entry, size int64) int { return compareSize(e, size, arrival) })
	return i
}

func (s sizeIndex) add(e *entry, buckets ...bucket) {
	e.buckets = buckets
	for _, p := range buckets {
		s[p] = slices.Insert(s[p], s.search(p, e.size, e.arrival), e)
	}
}

func (s sizeIndex) remove(e *entry) {
	for _, p := range e.buckets {
		i := s.search(p, e.size, e.arrival)
		if s[p] = slices.Delete(s[p], i, i+1); len(s[p]) == 0 {
			delete(s, p)
		}
	}
	e.buckets = nil
}

// smallestBucket returns the bucket with the fewest entries for these access modes.
func (s sizeIndex) smallestBucket(buckets []bucket, modes modeSet) (best bucket) {
	for i, p := range buckets {
		if p.modes = modes; i == 0 || len(s[p]) < len(s[best]) {
			best = p
		}
	}
	return best
}

// largest returns the largest accepted entry up to a size, or nil. Among equals it returns the earliest.
func (s sizeIndex) largest(p bucket, limit int64, accept func(*entry) bool) *entry {
	for end := s.search(p, limit, math.MaxInt64); end > 0; {
		start := s.search(p, s[p][end-1].size, math.MinInt64)
		if i := slices.IndexFunc(s[p][start:end], accept); i >= 0 {
			return s[p][start+i]
		}
		end = start
	}
	return nil
}
