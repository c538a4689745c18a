package garbage

import (
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// item names an object of any kind.
type item struct {
	kind            schema.GroupKind
	namespace, name string
}

func (i item) String() string { return i.kind.String() + " " + i.namespace + "/" + i.name }

// canOwn reports whether i is cluster-scoped or in dependent's namespace, as an owner must be.
func (i item) canOwn(dependent item) bool {
	return i.namespace == "" || i.namespace == dependent.namespace
}

// graph maps an owner's UID to its dependents. It has entries only for UIDs that some owner reference names.
type graph struct {
	mu     sync.Mutex
	owners map[types.UID]*owner
}

type owner struct {
	// dependents maps each dependent to its blockOwnerDeletion.
	dependents map[item]bool
	// deleted is set once the owner has left the cache. absentAt is the name under which a live read did not find it.
	// UIDs are never reused, so both stay true.
	deleted  bool
	absentAt item
}

func (g *graph) relink(dependent item, before, after []metav1.OwnerReference) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, ref := range before {
		if o := g.owners[ref.UID]; o != nil {
			if delete(o.dependents, dependent); len(o.dependents) == 0 {
				delete(g.owners, ref.UID)
			}
		}
	}
	for _, ref := range after {
		o := g.owners[ref.UID]
		if o == nil {
			o = &owner{dependents: map[item]bool{}}
			g.owners[ref.UID] = o
		}
		o.dependents[dependent] = ptr.Deref(ref.BlockOwnerDeletion, false)
	}
}

// with calls use on the record of uid, if anything refers to it.
func (g *graph) with(uid types.UID, use func(*owner)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if o := g.owners[uid]; o != nil {
		use(o)
	}
}

func (g *graph) dependents(uid types.UID) (items []item) {
	g.with(uid, func(o *owner) { items = slices.Collect(maps.Keys(o.dependents)) })
	return items
}

func (g *graph) blocked(at item, uid types.UID) (blocked bool) {
	g.with(uid, func(o *owner) {
		for dependent, blocks := range o.dependents {
			blocked = blocks && at.canOwn(dependent)
			if blocked {
				return
			}
		}
	})
	return blocked
}
