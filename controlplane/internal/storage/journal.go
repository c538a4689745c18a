package storage

import (
	"cmp"
	"slices"
	"sync"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/minicp-dev/minicp/internal/kube"
)

const (
	// A journal keeps this many changes, or this many stored bytes, whichever is less.
	// A watch that falls further behind has expired.
	journalChanges = 50_000
	journalBytes   = 64 << 20
	// Only the newest changes keep their decoded objects, which are five times the size.
	journalDecoded      = 2048
	journalDecodedBytes = 16 << 20
	// These bound the memory that a stalled watch retains.
	readBatch      = 256
	readBatchBytes = 1 << 20
)

// version is one state of an object. The zero value is its absence.
type version struct {
	stored *mvccpb.KeyValue
	// object is the decoded form. It is nil in the journal's older changes.
	object kube.Object
	// converted has the whole decoded forms of a custom resource. It is nil whenever object is.
	converted *conversions
	// field is the value of the resource's indexed field.
	field string
}

type change struct {
	revision     int64
	old, current version
}

func (c change) key() []byte { return cmp.Or(c.current.stored, c.old.stored).Key }

func (c change) size() int { return len(c.current.stored.GetValue()) + len(c.old.stored.GetValue()) }

// journal is a resource's recent changes. Each watch reads it at its own pace, so
// a slow one costs the writers nothing and is not cut off by a burst.
type journal struct {
	mu             sync.Mutex
	changes        []change
	bytes          int
	first          int64 // the position of changes[0]
	oldestRevision int64 // the journal has every change after this revision
	subscriptions  subscriptions
	// The newest decodedCount changes have their objects, and are stored in decodedBytes.
	decodedCount, decodedBytes int
}

func (j *journal) append(c change) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.changes, j.bytes = append(j.changes, c), j.bytes+c.size()
	j.decodedCount, j.decodedBytes = j.decodedCount+1, j.decodedBytes+c.size()
	// An update counts both of its versions, though it shares one with the change before.
	for j.decodedCount > journalDecoded || j.decodedBytes > 2*journalDecodedBytes {
		oldest := &j.changes[len(j.changes)-j.decodedCount]
		oldest.old.object, oldest.current.object = nil, nil
		oldest.old.converted, oldest.current.converted = nil, nil
		j.decodedCount, j.decodedBytes = j.decodedCount-1, j.decodedBytes-oldest.size()
	}
	for len(j.changes) > journalChanges || j.bytes > 2*journalBytes {
		j.oldestRevision, j.bytes = j.changes[0].revision, j.bytes-j.changes[0].size()
		j.changes[0] = change{}
		j.changes, j.first = j.changes[1:], j.first+1
	}
	j.subscriptions.notify(c, j.end()-1)
}

// restart expires every watch, as changes up to the revision were missed.
func (j *journal) restart(revision int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.subscriptions.notifyAll(j.end())
	j.first = j.end() + 1
	j.changes, j.bytes, j.oldestRevision = nil, 0, revision
	j.decodedCount, j.decodedBytes = 0, 0
}

// end is the position of the next change.
func (j *journal) end() int64 { return j.first + int64(len(j.changes)) }

// seek returns the position of the first change after a revision, and the oldest revision that a watch can start from.
func (j *journal) seek(revision int64) (position, oldestRevision int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	i, _ := slices.BinarySearchFunc(j.changes, revision+1, func(c change, target int64) int { return cmp.Compare(c.revision, target) })
	return j.first + int64(i), j.oldestRevision
}

// decoded returns the object that the change at a revision stored or deleted, if the journal still has it decoded.
func (j *journal) decoded(revision int64) kube.Object {
	j.mu.Lock()
	defer j.mu.Unlock()
	recent := j.changes[len(j.changes)-j.decodedCount:]
	if i, found := slices.BinarySearchFunc(recent, revision, func(c change, target int64) int { return cmp.Compare(c.revision, target) }); found {
		return cmp.Or(recent[i].current.object, recent[i].old.object)
	}
	return nil
}

// read copies a batch of the changes from a position on into buffer. If the position
// has been dropped, expired is the oldest revision that a watch can start from.
func (j *journal) read(position int64, buffer []change) (changes []change, expired int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.readLocked(position, buffer)
}

func (j *journal) readLocked(position int64, buffer []change) (changes []change, expired int64) {
	if position < j.first {
		return nil, j.oldestRevision
	}
	unread, count := j.changes[position-j.first:], 0
	for bytes := 0; count < min(len(unread), readBatch) && bytes < readBatchBytes; count++ {
		bytes += unread[count].size()
	}
	return append(buffer[:0], unread[:count]...), 0
}
