package storage

import (
	"bytes"
	"strings"
	"sync"

	"k8s.io/utils/ptr"
)

// latest is the latest version of each of a resource's objects. Writers hold
// the hub's dispatch lock too, so its holder may read byName without mu.
type latest struct {
	mu         sync.RWMutex
	byName     map[string]*version // by namespace and name
	byRevision map[int64]*version

	// These are guarded by the dispatch lock alone.
	index       index
	inNamespace map[string]int64 // the number of objects
}

func newLatest(hasField bool) *latest {
	return &latest{byName: map[string]*version{}, byRevision: map[int64]*version{}, index: newIndex(hasField), inNamespace: map[string]int64{}}
}

// set replaces an object's version. The zero version removes it.
func (p *latest) set(name string, v version) {
	old := p.named(name)
	p.index.replace(old, v)
	if namespace, _, namespaced := strings.Cut(name, "/"); namespaced {
		switch {
		case old.stored == nil && v.stored != nil:
			p.inNamespace[namespace]++
		case old.stored != nil && v.stored == nil:
			p.inNamespace[namespace]--
			if p.inNamespace[namespace] == 0 {
				delete(p.inNamespace, namespace)
			}
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.byRevision, old.stored.GetModRevision())
	if v.stored == nil {
		delete(p.byName, name)
	} else {
		p.byName[name], p.byRevision[v.stored.ModRevision] = &v, &v
	}
}

func (p *latest) named(name string) version {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return ptr.Deref(p.byName[name], version{})
}

// storedAs returns the version that was stored as data at the revision, if it is the latest.
func (p *latest) storedAs(data []byte, revision int64) version {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if v := p.byRevision[revision]; v != nil && bytes.Equal(v.stored.Value, data) {
		return *v
	}
	return version{}
}
