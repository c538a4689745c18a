package storage

import (
	"bytes"
	"slices"
	"sync/atomic"
)

// subscription is one reader's place in a journal. Once it has caught up, it is woken
// only by a change that can concern it, and skips all others without reading them.
type subscription struct {
	scope    scope
	concerns func(change) bool
	wake     chan struct{}

	// These are guarded by the journal's lock.
	position int64 // of the next change to read, unless caughtUp
	caughtUp bool
}

// subscriptions finds the readers that a change can concern by its key and its indexed field.
type subscriptions struct {
	byKey, byField map[string][]*subscription
	count          atomic.Int64
}

func (s *subscriptions) tableOf(sub *subscription) (table map[string][]*subscription, key string) {
	if s.byKey == nil {
		s.byKey, s.byField = map[string][]*subscription{}, map[string][]*subscription{}
	}
	if sub.scope.byField && sub.scope.recursive {
		return s.byField, sub.scope.field
	}
	return s.byKey, string(sub.scope.key)
}

// notify wakes the readers that the change at a position can concern.
func (s *subscriptions) notify(c change, position int64) {
	if s.count.Load() == 0 {
		return
	}
	wake := func(candidates []*subscription) {
		for _, sub := range candidates {
			if sub.caughtUp && sub.concerns(c) {
				sub.resume(position)
			}
		}
	}
	// The key itself, and each of its prefixes that ends in a slash.
	for key := c.key(); len(key) > len(Root); key = key[:bytes.LastIndexByte(key[:len(key)-1], '/')+1] {
		wake(s.byKey[string(key)])
	}
	if c.old.stored != nil {
		wake(s.byField[c.old.field])
	}
	if c.current.stored != nil && (c.old.stored == nil || c.old.field != c.current.field) {
		wake(s.byField[c.current.field])
	}
}

func (s *subscriptions) notifyAll(position int64) {
	for _, table := range []map[string][]*subscription{s.byKey, s.byField} {
		for _, subs := range table {
			for _, sub := range subs {
				if sub.caughtUp {
					sub.resume(position)
				}
			}
		}
	}
}

func (sub *subscription) resume(position int64) {
	sub.position, sub.caughtUp = position, false
	select {
	case sub.wake <- struct{}{}:
	default:
	}
}

// subscribe starts to follow a selection from a position on.
func (j *journal) subscribe(selected selection, position int64) *subscription {
	sub := &subscription{scope: selected.scope, concerns: selected.mayConcern, wake: make(chan struct{}, 1), position: position}
	j.mu.Lock()
	defer j.mu.Unlock()
	sub.caughtUp = position == j.end()
	table, key := j.subscriptions.tableOf(sub)
	table[key] = append(table[key], sub)
	j.subscriptions.count.Add(1)
	return sub
}

func (j *journal) unsubscribe(sub *subscription) {
	j.mu.Lock()
	defer j.mu.Unlock()
	table, key := j.subscriptions.tableOf(sub)
	table[key] = slices.DeleteFunc(table[key], func(other *subscription) bool { return other == sub })
	if len(table[key]) == 0 {
		delete(table, key)
	}
	j.subscriptions.count.Add(-1)
}

// next is read for a subscription, which it moves on. Once it has returned no changes, sub.wake tells of the next.
func (j *journal) next(sub *subscription, buffer []change) (changes []change, expired int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if sub.caughtUp {
		return nil, 0
	}
	changes, expired = j.readLocked(sub.position, buffer)
	sub.position += int64(len(changes))
	sub.caughtUp = sub.position == j.end()
	return changes, expired
}
