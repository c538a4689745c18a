package direct

import (
	"bytes"
	"cmp"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/managedfields"
)

const (
	// maxOutcomes bounds what podOwners remembers.
	maxOutcomes = 512
	// With this many managers the library starts to merge them by their age.
	maxManagers = 10
	// someAddress stands for a pod's own, which is part of a path in managedFields.
	someAddress = "0.0.0.0"
)

// podOwners keeps managedFields through updates of a pod's status. The library takes
// longer over that than all the rest of the write. But its answer depends only on who
// owned what and on which fields change, and in that most pods are alike. So it is
// asked once for each such shape.
type podOwners struct {
	mu       sync.RWMutex
	outcomes map[string][]metav1.ManagedFieldsEntry // only the entries that were renewed have a time
}

// after returns the managedFields that pod has once manager has made it of old.
func (o *podOwners) after(fields *managedfields.FieldManager, old, pod *corev1.Pod, manager string) []metav1.ManagedFieldsEntry {
	address, ok := soleAddress(old, pod)
	if !ok || len(old.ManagedFields) >= maxManagers-1 || !onlyShapedFieldsDiffer(old, pod) {
		return track(fields, old.ManagedFields, old, pod, manager)
	}
	key := shapeOf(readdressed(old.ManagedFields, address, someAddress), &old.Status, &pod.Status, manager)
	o.mu.RLock()
	outcome, known := o.outcomes[string(key)]
	o.mu.RUnlock()
	if !known {
		timeless := slices.Clone(old.ManagedFields)
		for i := range timeless {
			timeless[i].Time = nil
		}
		outcome = readdressed(track(fields, timeless, old, pod, manager), address, someAddress)
		o.remember(string(key), outcome)
	}
	return timed(readdressed(outcome, someAddress, address), old.ManagedFields)
}

func (o *podOwners) remember(key string, outcome []metav1.ManagedFieldsEntry) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.outcomes == nil || len(o.outcomes) == maxOutcomes {
		o.outcomes = map[string][]metav1.ManagedFieldsEntry{}
	}
	o.outcomes[key] = outcome
}

// track asks the library. It leaves out the spec, which a status update cannot change.
func track(fields *managedfields.FieldManager, owners []metav1.ManagedFieldsEntry, old, pod *corev1.Pod, manager string) []metav1.ManagedFieldsEntry {
	before, after := &corev1.Pod{ObjectMeta: old.ObjectMeta, Status: old.Status}, &corev1.Pod{ObjectMeta: pod.ObjectMeta, Status: pod.Status}
	before.ManagedFields = owners
	return fields.UpdateNoErrors(before, after, manager).(*corev1.Pod).ManagedFields
}

// soleAddress returns the pod's address, unless it has had two or an entry owns the stand-in.
func soleAddress(old, pod *corev1.Pod) (address string, ok bool) {
	address = someAddress
	for i, each := range slices.Concat(old.Status.PodIPs, pod.Status.PodIPs) {
		if i > 0 && each.IP != address {
			return "", false
		}
		address = each.IP
	}
	return address, !slices.ContainsFunc(old.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return bytes.Contains(entry.FieldsV1.GetRawBytes(), addressPath(someAddress))
	})
}

func addressPath(address string) []byte { return []byte(`"k:{\"ip\":\"` + address + `\"}"`) }

// readdressed returns a shallow copy of the entries in which paths through one address go through another.
func readdressed(entries []metav1.ManagedFieldsEntry, from, to string) []metav1.ManagedFieldsEntry {
	entries = slices.Clone(entries)
	old, replacement := addressPath(from), addressPath(to)
	for i := range entries {
		if paths := entries[i].FieldsV1.GetRawBytes(); bytes.Contains(paths, old) {
			entries[i].FieldsV1 = metav1.NewFieldsV1(string(bytes.ReplaceAll(paths, old, replacement)))
		}
	}
	return entries
}

// timed gives the renewed entries the present time and the others their old one, and
// puts them in the order that follows from it.
func timed(entries, old []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	byName := func(a, b metav1.ManagedFieldsEntry) int {
		return cmp.Or(cmp.Compare(a.Manager, b.Manager), cmp.Compare(a.APIVersion, b.APIVersion), cmp.Compare(a.Subresource, b.Subresource))
	}
	for i, entry := range entries {
		if entry.Time != nil {
			entries[i].Time = new(metav1.NewTime(time.Now().UTC()))
			continue
		}
		for _, was := range old {
			if was.Operation == entry.Operation && byName(was, entry) == 0 {
				entries[i].Time = was.Time.DeepCopy()
			}
		}
	}
	slices.SortFunc(entries, func(a, b metav1.ManagedFieldsEntry) int {
		return cmp.Or(cmp.Compare(a.Operation, b.Operation), cmp.Compare(seconds(a.Time), seconds(b.Time)), byName(a, b))
	})
	return entries
}

func seconds(t *metav1.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Unix()
}
