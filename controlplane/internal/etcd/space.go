package etcd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"golang.org/x/sync/semaphore"
)

const (
	// diskReserve is left free for etcd's next WAL segments, for deletions and for compaction.
	diskReserve = 96 << 20
	// Below lowDisk, what etcd has buffered for its next commit could matter.
	lowDisk = 512 << 20
	// Defragmenting a full etcd pays from this many unused bytes.
	minDefragmentBytes = 16 << 20
	// inFlightBytes bounds the values that have passed the check and are not yet stored.
	inFlightBytes = 8 << 20
	// The disk is asked again after so many bytes, or so much time.
	diskCheckBytes = 1 << 20
	diskCheckTime  = 100 * time.Millisecond
	// The raft log is trimmed after so many bytes. Each write counts entryOverhead more than its value.
	trimBytes     = 4 << 20
	entryOverhead = 512
	// While nothing is deleted and little is written, space is reclaimed only this often.
	reclaimEvery = 10 * time.Second
	// smallValue is the size up to which an update is a smallUpdate.
	smallValue = 32 << 10
)

// writeClass decides how much of the reserve a write may use. Updates may use more than
// creations, because deleting a pod or a namespace needs updates.
type writeClass int

const (
	creation writeClass = iota
	largeUpdate
	smallUpdate
)

// space rejects writes before etcd runs out of disk or quota. Past its own quota etcd
// stays read-only until an operator steps in, and on a full disk it ends the process.
type space struct {
	server  *etcdserver.EtcdServer
	raftLog raftLog
	quota   int64
	free    func(dir string) (int64, error)
	hint    string
	log     logr.Logger

	inFlight *semaphore.Weighted
	written  atomic.Int64         // bytes since the start
	deleted  atomic.Bool          // since the last reclaim
	plenty   atomic.Pointer[mark] // when the disk last had space for any write

	mu                 sync.Mutex
	closed             bool
	trimmed, committed int64 // what written was at the last trim, and at the last forced commit
	reclaimed          mark
	compacted          int64
	defragmentFailedAt time.Time
}

// mark is a moment, and how many bytes had been written by then.
type mark struct {
	at      time.Time
	written int64
}

func (s *space) now() mark { return mark{time.Now(), s.written.Load()} }

// recent tells whether little time has passed since a mark, and little has been written.
func (s *space) recent(m mark, within time.Duration) bool {
	return s.written.Load()-m.written < diskCheckBytes && time.Since(m.at) < within
}

// fitToDisk fails if etcd could not make its WAL segments, and sizes compaction for the
// disk: one batch may rewrite as many values as it looks at before any page is freed.
func fitToDisk(config *embed.Config, freeBytes func(dir string) (int64, error)) error {
	dir, segments := config.Dir, int64(1)
	if _, err := os.Stat(datadir.ToWALDir(dir)); err != nil {
		segments++
	}
	free, err := freeBytes(dir)
	for errors.Is(err, os.ErrNotExist) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		free, err = freeBytes(dir)
	}
	if err == nil {
		if free < segments*wal.SegmentSizeBytes+4<<20 {
			return fmt.Errorf("the disk has only %d MiB left: make at least %d MiB free", free>>20, diskReserve>>20)
		}
		config.CompactionBatchLimit = int(min(max(free/(32<<20), 16), 1000))
		config.CompactionSleepInterval = time.Duration(config.CompactionBatchLimit) * 10 * time.Microsecond
	}
	return nil
}

func newSpace(server *etcdserver.EtcdServer, quota int64, options Options) (*space, error) {
	dir, err := os.Open(server.Cfg.WALDir())
	if err != nil {
		return nil, err
	}
	s := &space{
		server: server, raftLog: raftLog{server, dir}, quota: quota, free: options.free, hint: options.SpaceHint, log: options.Log,
		inFlight: semaphore.NewWeighted(inFlightBytes),
	}
	s.raftLog.trim(maxSegments)
	return s, nil
}

func (s *space) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed && s.raftLog.check() == nil {
		s.raftLog.trim(maxSegments)
	}
	s.closed = true
	_ = s.raftLog.dir.Close()
}

// admit reserves space for a value, or returns why there is none. Call done once it is stored.
func (s *space) admit(ctx context.Context, bytes int, creates bool) (done func(), err error) {
	class := smallUpdate
	if creates {
		class = creation
	} else if bytes > smallValue {
		class = largeUpdate
	}
	weight := min(int64(bytes)+entryOverhead, inFlightBytes)
	if err := s.inFlight.Acquire(ctx, weight); err != nil {
		return nil, err
	}
	s.written.Add(weight)
	if err := s.check(class); err != nil {
		s.written.Add(-weight)
		s.inFlight.Release(weight)
		return nil, err
	}
	return func() { s.inFlight.Release(weight) }, nil
}

// check tells why a class of writes has no space, after reclaiming what it can.
func (s *space) check(class writeClass) error {
	if last := s.plenty.Load(); last != nil && s.recent(*last, diskCheckTime) && s.checkQuota(class) == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.plenty.Store(nil)
	if s.closed {
		return errors.New("etcd has stopped")
	}
	if err := s.raftLog.check(); err != nil {
		return err
	}
	now := s.now()
	if now.written-s.trimmed >= trimBytes {
		s.trimmed = now.written
		s.raftLog.trim(maxSegments)
	}
	if free, known := s.freeDisk(); known && free < lowDisk && now.written-s.committed >= diskCheckBytes {
		s.committed = now.written
		s.server.Backend().ForceCommit()
	}
	if s.checkQuota(class) != nil || s.checkDisk(class) != nil {
		s.reclaim()
	} else if store := s.server.Backend(); store.Size() > s.quota/16 && store.SizeInUse() < store.Size()/4 {
		s.defragment()
	}
	if s.checkDisk(creation) == nil {
		s.plenty.Store(&now)
	}
	if err := s.checkDisk(class); err != nil {
		return err
	}
	return s.checkQuota(class)
}

func (s *space) freeDisk() (bytes int64, known bool) {
	bytes, err := s.free(s.server.Cfg.DataDir)
	return bytes, err == nil
}

// quotaFor is the share of a quota that new objects may fill, or else changes.
func quotaFor(quota int64, creates bool) int64 {
	if creates {
		return quota / 8 * 7
	}
	return quota / 16 * 15
}

func (s *space) checkQuota(class writeClass) error {
	limit := quotaFor(s.quota, class == creation)
	if s.server.Backend().Size() < limit {
		return nil
	}
	return fmt.Errorf("%w: the cluster's database has reached %d MiB: delete objects, and writes resume", rpctypes.ErrNoSpace, limit>>20)
}

func (s *space) checkDisk(class writeClass) error {
	store := s.server.Backend()
	reserve := max(diskReserve, store.Size()/8)
	// With a third of its pages free, a write is unlikely to grow the file. Fewer may all be scraps between large values.
	reusesPages := store.Size()-store.SizeInUse() >= max(store.Size()/3, minDefragmentBytes)
	needed := reserve
	if class == smallUpdate {
		needed = reserve / 2
	} else if class == largeUpdate || reusesPages {
		needed = reserve / 3 * 2
	}
	free, known := s.freeDisk()
	if !known || free >= needed {
		return nil
	}
	return fmt.Errorf("the disk that holds %s has only %d MiB left, and etcd needs %d MiB: delete objects or other files%s",
		s.server.Cfg.DataDir, free>>20, reserve>>20, s.hint)
}

// reclaim drops all old revisions and WAL segments, and shrinks the database file if that pays.
func (s *space) reclaim() {
	store := s.server.Backend()
	revision := s.server.KV().Rev()
	if revision > s.compacted && (s.deleted.Swap(false) || !s.recent(s.reclaimed, reclaimEvery)) {
		s.compacted, s.reclaimed = revision, s.now()
		s.raftLog.trim(1)
		if _, err := s.server.Compact(context.Background(), &pb.CompactionRequest{Revision: revision, Physical: true}); err != nil {
			s.log.Error(err, "Could not compact a full etcd")
		}
		// Freed pages count as free from the next commit that writes.
		for range 2 {
			if _, err := s.server.Put(context.Background(), &pb.PutRequest{Key: []byte("minicp-reclaim")}); err == nil {
				s.compacted++
			}
			store.ForceCommit()
		}
		s.raftLog.trim(1)
	}
	if unused := store.Size() - store.SizeInUse(); unused > store.Size()/10 && unused > min(minDefragmentBytes, s.quota/16) {
		s.defragment()
	}
}

func (s *space) defragment() {
	// It writes a second copy first, and no write can take space meanwhile.
	if free, known := s.freeDisk(); known && free < s.server.Backend().SizeInUse()+diskReserve/3 || time.Since(s.defragmentFailedAt) < time.Minute {
		return
	}
	if err := s.server.Defragment(); err != nil {
		s.defragmentFailedAt = time.Now()
		s.log.Error(err, "Could not defragment etcd")
	}
}
