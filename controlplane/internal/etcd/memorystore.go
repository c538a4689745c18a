package etcd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/btree"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Store is the keys of a Memory backend, and their changes since the last compaction. Each revision changes one key.
//
// A read of an earlier revision undoes the later changes. For example, if the log is "5: put a, 6: put b, 7: delete a",
// then a at revision 5 is what change 7 replaced, and b is what change 6 replaced.
type Store struct {
	mu      sync.Mutex
	current map[string]*mvccpb.KeyValue
	keys    *btree.BTreeG[string] // those of current, in order
	// log has the changes after the revision compacted, so log[i] is revision compacted+1+i.
	log       []change
	compacted int64
	// bytes is the size of current, which quota bounds.
	bytes, quota int64
	leases       map[clientv3.LeaseID]storeLease
	lastLease    clientv3.LeaseID
}

type change struct {
	key      string
	event    *mvccpb.Event
	replaced *mvccpb.KeyValue
}

type storeLease struct {
	expiry time.Time
	keys   sets.Set[string]
}

// NewStore returns an empty store, at revision 1 as a new etcd is.
func NewStore() *Store {
	return &Store{
		current: map[string]*mvccpb.KeyValue{}, keys: btree.NewOrderedG[string](32), compacted: 1, quota: quotaBytes,
		leases: map[clientv3.LeaseID]storeLease{},
	}
}

// Clone returns a compacted copy. The two share their values, which never change.
func (s *Store) Clone() *Store {
	s.mu.Lock()
	defer s.mu.Unlock()
	clone := &Store{
		current: maps.Clone(s.current), keys: s.keys.Clone(), compacted: s.revision(), bytes: s.bytes, quota: s.quota,
		leases: map[clientv3.LeaseID]storeLease{}, lastLease: s.lastLease,
	}
	for id, lease := range s.leases {
		clone.leases[id] = storeLease{lease.expiry, lease.keys.Clone()}
	}
	return clone
}

func (s *Store) revision() int64 { return s.compacted + int64(len(s.log)) }

// after returns the changes after a revision. The revision 0 is the current one.
func (s *Store) after(revision int64) ([]change, error) {
	switch {
	case revision == 0:
		return nil, nil
	case revision < s.compacted:
		return nil, rpctypes.ErrCompacted
	case revision > s.revision():
		return nil, rpctypes.ErrFutureRev
	}
	return s.log[revision-s.compacted:], nil
}

func (s *Store) get(key string, revision int64) (kubernetes.GetResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	later, err := s.after(revision)
	if err != nil {
		return kubernetes.GetResponse{}, err
	}
	if i := slices.IndexFunc(later, func(c change) bool { return c.key == key }); i >= 0 {
		return kubernetes.GetResponse{KV: later[i].replaced, Revision: s.revision()}, nil
	}
	return kubernetes.GetResponse{KV: s.current[key], Revision: s.revision()}, nil
}

func (s *Store) list(start, end string, revision, limit int64) (kubernetes.ListResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	later, err := s.after(revision)
	if err != nil {
		return kubernetes.ListResponse{}, err
	}
	earlier, keys := map[string]*mvccpb.KeyValue{}, s.keys.Clone()
	for _, c := range slices.Backward(later) {
		if c.key >= start && c.key < end {
			earlier[c.key] = c.replaced
		}
	}
	for key, kv := range earlier {
		if kv == nil {
			keys.Delete(key)
		} else if s.current[key] == nil {
			keys.ReplaceOrInsert(key)
		}
	}
	list := kubernetes.ListResponse{Revision: s.revision()}
	keys.AscendRange(start, end, func(key string) bool {
		if list.Count++; limit <= 0 || list.Count <= limit {
			list.Kvs = append(list.Kvs, cmp.Or(earlier[key], s.current[key]))
		}
		return true
	})
	return list, nil
}

// write applies a change if the key is at the expected revision, which is 0 for a key that does not exist.
func (s *Store) write(key string, expected int64, event *mvccpb.Event) (kubernetes.PutResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.current[key]
	if old.GetModRevision() != expected {
		return kubernetes.PutResponse{KV: old, Revision: s.revision()}, nil
	}
	if event.Type == mvccpb.PUT {
		if err := s.checkQuota(old == nil); err != nil {
			return kubernetes.PutResponse{}, err
		}
		if _, granted := s.leases[clientv3.LeaseID(event.Kv.Lease)]; event.Kv.Lease != 0 && !granted {
			return kubernetes.PutResponse{}, rpctypes.ErrLeaseNotFound
		}
	}
	if event.Type == mvccpb.PUT || old != nil {
		s.apply(key, old, event)
	}
	return kubernetes.PutResponse{Succeeded: true, Revision: s.revision()}, nil
}

func (s *Store) checkQuota(creates bool) error {
	if limit := quotaFor(s.quota, creates); s.bytes >= limit {
		return fmt.Errorf("%w: the cluster's objects have reached %d MiB: delete some, and writes resume", rpctypes.ErrNoSpace, limit>>20)
	}
	return nil
}

func (s *Store) apply(key string, old *mvccpb.KeyValue, event *mvccpb.Event) {
	kv := event.Kv
	if kv.Key, kv.ModRevision = old.GetKey(), s.revision()+1; old == nil {
		kv.Key = []byte(key)
		s.keys.ReplaceOrInsert(key)
	} else if old.Lease != 0 {
		s.leases[clientv3.LeaseID(old.Lease)].keys.Delete(key)
	}
	s.log, s.bytes = append(s.log, change{key, event, old}), s.bytes+int64(len(kv.Value)-len(old.GetValue()))
	if event.Type == mvccpb.DELETE {
		delete(s.current, key)
		s.keys.Delete(key)
		return
	}
	kv.CreateRevision, kv.Version = cmp.Or(old.GetCreateRevision(), kv.ModRevision), old.GetVersion()+1
	if s.current[key] = kv; kv.Lease != 0 {
		s.leases[clientv3.LeaseID(kv.Lease)].keys.Insert(key)
	}
}

// since returns the events after a revision.
func (s *Store) since(revision int64) ([]*mvccpb.Event, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	later, err := s.after(revision)
	events := make([]*mvccpb.Event, len(later))
	for i, c := range later {
		events[i] = c.event
	}
	return events, err
}

func (s *Store) compact(revision int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	later, err := s.after(revision)
	if err != nil || revision <= s.compacted {
		return cmp.Or(err, rpctypes.ErrCompacted)
	}
	s.log, s.compacted = slices.Clone(later), revision
	return nil
}

func (s *Store) grant(expiry time.Time) clientv3.LeaseID {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastLease++
	s.leases[s.lastLease] = storeLease{expiry, sets.New[string]()}
	return s.lastLease
}

// revoke deletes a lease and its keys.
func (s *Store) revoke(id clientv3.LeaseID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range sets.List(s.leases[id].keys) {
		s.apply(key, s.current[key], &mvccpb.Event{Type: mvccpb.DELETE, Kv: &mvccpb.KeyValue{}})
	}
	delete(s.leases, id)
}
