// Package history keeps the templates of StatefulSets and DaemonSets in
// ControllerRevisions, in the form that kubectl rollout reads and restores.
package history

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controllers/internal/controllerref"
	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/revision"
)

// maxPrefix is the longest owner name that still fits in a name with a hash.
const maxPrefix = 223

// Owner is a workload with revisions.
type Owner struct {
	Object     kube.Object
	Kind       schema.GroupVersionKind
	Selector   labels.Selector
	Template   *corev1.PodTemplateSpec
	Collisions *int32
	// HashLabel is the label that carries a revision's hash.
	HashLabel string
	// ExactMatch takes a revision for the template's only if it has the very bytes that the template encodes to.
	ExactMatch bool
}

func (o Owner) matches(candidate *appsv1.ControllerRevision) bool {
	if o.ExactMatch {
		return bytes.Equal(candidate.Data.Raw, revision.Encode(o.Template))
	}
	return equality.Semantic.DeepEqual(revision.Template(candidate), o.Template)
}

// History is an owner's revisions.
type History struct {
	// Revisions are sorted oldest first.
	Revisions []*appsv1.ControllerRevision
	// Latest is the revision of the owner's current template. It is nil while Pending has writes, and for an owner that
	// is being deleted and has no such revision.
	Latest  *appsv1.ControllerRevision
	Pending []reconcile.Write
	// Collisions is the count that the owner's status should hold.
	Collisions *int32
}

// Resolve finds the revision of the owner's template. If that is missing or is not the newest, it returns the writes to
// create or renumber it in Pending.
func Resolve(owner Owner, candidates []*appsv1.ControllerRevision, nameTaken func(string) bool) (h History) {
	h.Collisions = owner.Collisions
	h.Revisions, h.Pending = controllerref.Claim(owner.Object, owner.Kind, controllerref.Matching[*appsv1.ControllerRevision](owner.Selector), candidates)
	if len(h.Pending) > 0 {
		return h
	}
	slices.SortFunc(h.Revisions, func(a, b *appsv1.ControllerRevision) int {
		return cmp.Or(cmp.Compare(a.Revision, b.Revision), cmp.Compare(a.Name, b.Name))
	})
	var highest int64
	for _, candidate := range slices.Backward(h.Revisions) {
		highest = max(highest, candidate.Revision)
		if !owner.matches(candidate) {
			continue
		}
		if candidate.Revision == highest || owner.Object.GetDeletionTimestamp() != nil {
			h.Latest = candidate
		} else {
			restored := *candidate
			restored.Revision = highest + 1
			h.Pending = append(h.Pending, reconcile.Update(&restored))
		}
		break
	}

	name := owner.Object.GetName()
	nameFor := func(hash string) string {
		return strings.TrimSuffix(name[:min(len(name), maxPrefix)], ".") + "-" + hash
	}
	hash := workload.Hash(owner.Template, h.Collisions)
	if h.Latest != nil || len(h.Pending) > 0 || owner.Object.GetDeletionTimestamp() != nil {
		return h
	}
	for nameTaken(nameFor(hash)) {
		h.Collisions = new(ptr.Deref(h.Collisions, 0) + 1)
		hash = workload.Hash(owner.Template, h.Collisions)
	}
	h.Pending = append(h.Pending, reconcile.Create(&appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: owner.Object.GetNamespace(), Name: nameFor(hash),
			Labels:          labels.Merge(owner.Template.Labels, labels.Set{owner.HashLabel: hash}),
			Annotations:     maps.Clone(owner.Object.GetAnnotations()),
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner.Object, owner.Kind)},
		},
		Data: runtime.RawExtension{Raw: revision.Encode(owner.Template)}, Revision: highest + 1,
	}))
	return h
}

// Trim deletes the oldest unused revisions, and keeps limit of them.
func (h History) Trim(limit *int32, inUse func(*appsv1.ControllerRevision) bool) (writes []reconcile.Write) {
	if limit == nil || *limit < 0 || len(h.Revisions) <= int(*limit)+1 {
		return nil
	}
	unused := slices.DeleteFunc(slices.Clone(h.Revisions), func(revision *appsv1.ControllerRevision) bool {
		return revision == h.Latest || revision.DeletionTimestamp != nil || inUse(revision)
	})
	for _, revision := range unused[:max(len(unused)-int(*limit), 0)] {
		writes = append(writes, reconcile.Delete(revision))
	}
	return writes
}
