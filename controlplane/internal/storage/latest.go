package storage

import (
	"bytes"
	"strings"
	"sync"

	"k8s.io/utils/ptr"
)

// The index is brought up to date for a list, or once this many objects or stored bytes have changed.
// So a pod that is created, bound and started in that time is put in it once.
const (
	maxUnindexed      = 1024
	maxUnindexedBytes = 8 << 20
)

// latest is the latest version of each of a resource's objects. Writers hold
// the hub's dispatch lock too, so its holder may read byName without mu.
type latest struct {
	mu         sync.RWMutex
	byName     map[string]*version // by namespace and name
	byRevision map[int64]*version

	// These are guarded by the dispatch lock alone.
	index index
	// unindexed has, for each object that has changed since, the version that is in the index.
	unindexed      map[string]version
	unindexedBytes int
	inNamespace    map[string]int64 // the number of objects
}

func newLatest(hasField bool) *latest {
	return &latest{
		byName: map[string]*version{}, byRevision: map[int64]*version{},
		index: newIndex(hasField), unindexed: map[string]version{}, inNamespace: map[string]int64{},
	}
}

// ordered returns the index, up to date.
func (p *latest) ordered() index {
	if len(p.unindexed) > 0 {
		for name, indexed := range p.unindexed {
			p.index.replace(indexed, ptr.Deref(p.byName[name], version{}))
		}
		clear(p.unindexed)
		p.unindexedBytes = 0
	}
	return p.index
}

// set replaces an object's version. The zero version removes it.
func (p *latest) set(name string, v version) {
	old := p.named(name)
	if len(p.unindexed) >= maxUnindexed || p.unindexedBytes >= maxUnindexedBytes {
		p.ordered()
	}
	if _, changed := p.unindexed[name]; !changed {
		p.unindexed[name], p.unindexedBytes = old, p.unindexedBytes+len(old.stored.GetValue())
	}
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
