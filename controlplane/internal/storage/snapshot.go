package storage

import (
	"slices"
	"strings"
)

// unknownCount stands for a number of objects that would have to be counted.
const unknownCount = -1

// snapshot is a resource's objects at one revision. It is read without any lock.
type snapshot struct {
	index
	revision int64
	// position is that of the first change in the journal after the revision.
	position int64
	// count is the number of objects under the selection's key, or unknownCount.
	count int64
}

// snapshot returns the state that the hub has dispatched. It holds the dispatch lock for a bounded time.
func (s selection) snapshot() snapshot {
	hub, rc := s.store.hub, s.store.cache
	hub.dispatch.Lock()
	defer hub.dispatch.Unlock()
	state := snapshot{index: rc.latest.ordered().clone(), revision: hub.dispatched, count: unknownCount}
	state.position, _ = rc.journal.seek(state.revision)
	if path := strings.TrimPrefix(string(s.key), rc.prefix); path == "" {
		state.count = int64(state.byKey.Len())
	} else if namespace, rest, found := strings.Cut(path, "/"); found && rest == "" {
		state.count = rc.latest.inNamespace[namespace]
	}
	return state
}

// rewind takes the selected part of a snapshot back to an earlier revision, by undoing the journal's changes.
// So the later pages of a list keep no memory of their own. It fails if the journal or etcd has dropped that revision.
func (s selection) rewind(state *snapshot, revision int64) bool {
	journal := &s.store.cache.journal
	position, oldestRevision := journal.seek(revision)
	if revision > state.revision || revision < max(oldestRevision, s.store.hub.history.CompactRevision()) {
		return false
	}
	var undo, batch []change
	for position < state.position {
		if batch, _ = journal.read(position, batch); len(batch) == 0 {
			return false
		}
		for _, c := range batch {
			if c.revision <= state.revision && (s.covers(c.old) || s.covers(c.current)) {
				undo = append(undo, c)
			}
		}
		position += int64(len(batch))
	}
	for _, c := range slices.Backward(undo) {
		state.replace(c.current, c.old)
	}
	state.revision, state.count = revision, unknownCount
	return true
}
