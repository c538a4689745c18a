package etcd

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sort"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
)

// Store is the keys of a Memory backend, with their revisions since the last compaction. Each revision changes one key.
type Store struct {
	mu sync.Mutex
	// versions has each key's changes, oldest first.
	versions map[string][]*mvccpb.Event
	// log has the changes after the revision compacted, so log[i] is revision compacted+1+i.
	log       []*mvccpb.Event
	compacted int64
	leases    map[clientv3.LeaseID]time.Time
	lastLease clientv3.LeaseID
}

// NewStore returns an empty store, at revision 1 as a new etcd is.
func NewStore() *Store {
	return &Store{versions: map[string][]*mvccpb.Event{}, compacted: 1, leases: map[clientv3.LeaseID]time.Time{}}
}

// Clone returns a compacted copy. The two share their values, which never change.
func (s *Store) Clone() *Store {
	s.mu.Lock()
	defer s.mu.Unlock()
	clone := &Store{versions: map[string][]*mvccpb.Event{}, compacted: s.revision(), leases: maps.Clone(s.leases), lastLease: s.lastLease}
	for key, versions := range s.versions {
		if last := versions[len(versions)-1]; last.Type == mvccpb.PUT {
			clone.versions[key] = []*mvccpb.Event{last}
		}
	}
	return clone
}

func (s *Store) revision() int64 { return s.compacted + int64(len(s.log)) }

// check turns the revision 0 into the current one.
func (s *Store) check(revision int64) (int64, error) {
	switch {
	case revision == 0:
		return s.revision(), nil
	case revision < s.compacted:
		return 0, rpctypes.ErrCompacted
	case revision > s.revision():
		return 0, rpctypes.ErrFutureRev
	}
	return revision, nil
}

// upTo counts the versions at or before a revision.
func upTo(versions []*mvccpb.Event, revision int64) int {
	return sort.Search(len(versions), func(i int) bool { return versions[i].Kv.ModRevision > revision })
}

func (s *Store) at(key string, revision int64) *mvccpb.KeyValue {
	versions := s.versions[key]
	if n := upTo(versions, revision); n > 0 && versions[n-1].Type == mvccpb.PUT {
		return versions[n-1].Kv
	}
	return nil
}

func (s *Store) get(key string, revision int64) (kubernetes.GetResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	revision, err := s.check(revision)
	return kubernetes.GetResponse{KV: s.at(key, revision), Revision: s.revision()}, err
}

func (s *Store) list(start, end string, revision, limit int64) (kubernetes.ListResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	revision, err := s.check(revision)
	list := kubernetes.ListResponse{Revision: s.revision()}
	for key := range s.versions {
		if key >= start && key < end {
			if kv := s.at(key, revision); kv != nil {
				list.Kvs = append(list.Kvs, kv)
			}
		}
	}
	slices.SortFunc(list.Kvs, func(a, b *mvccpb.KeyValue) int { return bytes.Compare(a.Key, b.Key) })
	if list.Count = int64(len(list.Kvs)); limit > 0 {
		list.Kvs = list.Kvs[:min(limit, list.Count)]
	}
	return list, err
}

// write applies a change if the key is at the expected revision, which is 0 for a key that does not exist.
func (s *Store) write(key string, expected int64, change *mvccpb.Event) kubernetes.PutResponse {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.at(key, s.revision())
	if old.GetModRevision() != expected {
		return kubernetes.PutResponse{KV: old, Revision: s.revision()}
	}
	if change.Type == mvccpb.PUT {
		change.Kv.CreateRevision, change.Kv.Version = cmp.Or(old.GetCreateRevision(), s.revision()+1), old.GetVersion()+1
	}
	if change.Type == mvccpb.PUT || old != nil {
		s.append(key, change)
	}
	return kubernetes.PutResponse{Succeeded: true, Revision: s.revision()}
}

func (s *Store) append(key string, change *mvccpb.Event) {
	change.Kv.Key, change.Kv.ModRevision = []byte(key), s.revision()+1
	s.log, s.versions[key] = append(s.log, change), append(s.versions[key], change)
}

func (s *Store) since(revision int64) ([]*mvccpb.Event, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if revision < s.compacted {
		return nil, rpctypes.ErrCompacted
	}
	return slices.Clone(s.log[revision-s.compacted:]), nil
}

func (s *Store) compact(revision int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.check(revision); err != nil || revision <= s.compacted {
		return cmp.Or(err, rpctypes.ErrCompacted)
	}
	for key, versions := range s.versions {
		// Keep the version that was current at the revision, unless it is a deletion.
		first := upTo(versions, revision)
		if first > 0 && versions[first-1].Type == mvccpb.PUT {
			first--
		}
		if s.versions[key] = slices.Clone(versions[first:]); first == len(versions) {
			delete(s.versions, key)
		}
	}
	s.log, s.compacted = slices.Clone(s.log[revision-s.compacted:]), revision
	return nil
}

func (s *Store) grant(expiry time.Time) clientv3.LeaseID {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastLease++
	s.leases[s.lastLease] = expiry
	return s.lastLease
}

// revoke deletes a lease and its keys.
func (s *Store) revoke(id clientv3.LeaseID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.leases, id)
	for key := range s.versions {
		if s.at(key, s.revision()).GetLease() == int64(id) {
			s.append(key, &mvccpb.Event{Type: mvccpb.DELETE, Kv: &mvccpb.KeyValue{}})
		}
	}
}
