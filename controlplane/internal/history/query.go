package history

import (
	"cmp"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/controlplane/control"
)

// Result is the answer to a query.
type Result struct {
	Writes []control.Write
	// Last is the sequence of the history's latest entry, selected or not.
	Last int64
	// Truncated is set if entries after the query's start have been pushed out, Leases and Events aside.
	Truncated bool
}

// Query returns the selected writes, oldest first.
func (r *Recorder) Query(q control.Query) Result {
	r.mu.Lock()
	entries := slices.Concat(r.main.entries, r.leases.entries, r.events.entries)
	result := Result{Last: r.last, Truncated: r.main.dropped > q.After}
	r.mu.Unlock()
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.sequence, b.sequence) })

	byRevision := map[int64]*entry{}
	for _, e := range entries {
		byRevision[e.revision] = e
	}
	var owned sets.Set[control.Object]
	if q.Owned {
		owned = dependents(entries, q)
	}
	for _, e := range entries {
		if e.sequence <= q.After || q.User != "" && q.User != e.user || !selects(q, e.object) && !owned.Has(whole(e.object)) {
			continue
		}
		details := e.decode()
		w := control.Write{
			ObjectMeta: metav1.ObjectMeta{Name: strconv.FormatInt(e.sequence, 10), ResourceVersion: strconv.FormatInt(e.sequence, 10), CreationTimestamp: metav1.NewTime(e.time)},
			Sequence:   e.sequence, Time: metav1.NewMicroTime(e.time), Revision: e.revision,
			User: e.user, Verb: e.verb, Object: e.object, Code: e.code, Changes: slices.Clone(details.changes), State: details.state,
		}
		if e.cause != 0 {
			w.Cause = &control.Cause{Revision: e.cause}
			if trigger := byRevision[e.cause]; trigger != nil {
				w.Cause.User, w.Cause.Object = trigger.user, trigger.object
			}
		}
		result.Writes = append(result.Writes, w)
	}
	return result
}

func selects(q control.Query, o control.Object) bool {
	return (q.Resource == "" || q.Resource == o.Resource) && (q.Namespace == "" || q.Namespace == o.Namespace) && (q.Name == "" || q.Name == o.Name)
}

func whole(o control.Object) control.Object {
	o.Subresource = ""
	return o
}

// dependents returns the objects that the selected ones own, directly or not, as far as the entries show.
func dependents(entries []*entry, q control.Query) sets.Set[control.Object] {
	type child struct {
		object control.Object
		uid    types.UID
	}
	var (
		children = map[types.UID]sets.Set[child]{}
		pending  []types.UID
	)
	for _, e := range entries {
		meta := e.metadata()
		if meta.UID != "" && selects(q, e.object) {
			pending = append(pending, meta.UID)
		}
		for _, owner := range meta.OwnerReferences {
			if children[owner.UID] == nil {
				children[owner.UID] = sets.New[child]()
			}
			children[owner.UID].Insert(child{whole(e.object), meta.UID})
		}
	}
	found := sets.New[control.Object]()
	for len(pending) > 0 {
		owner := pending[0]
		pending = pending[1:]
		for c := range children[owner] {
			found.Insert(c.object)
			pending = append(pending, c.uid)
		}
		delete(children, owner)
	}
	return found
}
