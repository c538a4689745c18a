package etcd

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/etcdserver"
)

const (
	// diskReserve is left free for etcd's next log segments and for deletions.
	diskReserve = 96 << 20
	// The disk is asked again after so many bytes, or so much time.
	diskCheckBytes = 1 << 20
	diskCheckTime  = 100 * time.Millisecond
)

// space refuses writes before etcd runs out of room. Past its own quota etcd
// stays read-only until an operator steps in, and on a full disk it ends the process.
type space struct {
	server *etcdserver.EtcdServer
	dir    string
	quota  int64
	free   func(dir string) (int64, error)
	log    logr.Logger

	unchecked atomic.Int64 // bytes since the disk was last found to have room
	checked   atomic.Pointer[time.Time]

	mu        sync.Mutex
	compacted int64
	failed    time.Time // when defragmenting last did
}

// admit makes room for a value, or says why there is none. Updates may go further
// than creations, since it takes some to delete a pod or a namespace.
func (s *space) admit(bytes int, creation bool) error {
	if err := s.checkDisk(int64(bytes)); err != nil {
		return err
	}
	limit := s.quota / 16 * 15
	if creation {
		limit = s.quota / 8 * 7
	}
	store := s.server.Backend()
	if store.Size() < limit && !s.hollow() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if revision := s.server.KV().Rev(); store.Size() >= limit && revision > s.compacted {
		s.compacted = revision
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
	}
	if s.hollow() || store.Size() >= limit && store.SizeInUse() < limit/10*9 {
		s.defragment()
	}
	if store.Size() >= limit {
		return fmt.Errorf("%w: the cluster's database has reached %d MiB: delete objects, and writes resume", rpctypes.ErrNoSpace, limit>>20)
	}
	return nil
}

// hollow tells whether the file is large and mostly unused.
func (s *space) hollow() bool {
	store := s.server.Backend()
	return store.Size() > s.quota/16 && store.SizeInUse() < store.Size()/4
}

func (s *space) defragment() {
	// It writes a second copy first.
	if free, err := s.free(s.dir); err == nil && free < s.server.Backend().SizeInUse()+diskReserve || time.Since(s.failed) < time.Minute {
		return
	}
	if err := s.server.Defragment(); err != nil {
		s.failed = time.Now()
		s.log.Error(err, "Could not defragment etcd")
	}
}

func (s *space) checkDisk(bytes int64) error {
	if last := s.checked.Load(); s.unchecked.Add(bytes) < diskCheckBytes && last != nil && time.Since(*last) < diskCheckTime {
		return nil
	}
	if free, err := s.free(s.dir); err == nil && free < diskReserve {
		s.checked.Store(nil)
		return fmt.Errorf("the disk that holds %s has only %d MiB left: free at least %d MiB, and writes resume", s.dir, free>>20, diskReserve>>20)
	}
	s.unchecked.Store(0)
	s.checked.Store(new(time.Now()))
	return nil
}
