package storage

import (
	"bytes"
	"sync"
)

// latest is the latest version of each of a resource's objects. Writers hold
// the hub's dispatch lock too, so its holder may read byName without mu.
type latest struct {
	mu         sync.RWMutex
	byName     map[string]version // by namespace and name
	byRevision map[int64]version
}

func newLatest() *latest {
	return &latest{byName: map[string]version{}, byRevision: map[int64]version{}}
}

// set replaces an object's version. The zero version removes it.
func (p *latest) set(name string, v version) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.byRevision, p.byName[name].stored.GetModRevision())
	if v.stored == nil {
		delete(p.byName, name)
		return
	}
	p.byName[name], p.byRevision[v.stored.ModRevision] = v, v
}

func (p *latest) named(name string) version {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.byName[name]
}

// storedAs returns the version that was stored as data at the revision, if it is the latest.
func (p *latest) storedAs(data []byte, revision int64) version {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if v := p.byRevision[revision]; bytes.Equal(v.stored.GetValue(), data) {
		return v
	}
	return version{}
}
