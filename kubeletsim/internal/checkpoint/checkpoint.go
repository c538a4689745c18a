// Package checkpoint stores each pod's life.Checkpoint in memory, and persists it to disk.
package checkpoint

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"reflect"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/internal/datadir"
	"github.com/minicp-dev/minicp/kubeletsim/internal/life"
)

const (
	bucket = "pods"
	// batchInterval is the pause after each write to disk, so that a busy fleet writes its changes in batches.
	batchInterval = 20 * time.Millisecond
)

// Store holds the checkpoints of all pods of a fleet, by UID.
type Store struct {
	db      *bbolt.DB // nil if nothing is kept on disk
	log     logr.Logger
	pending chan struct{}

	mu    sync.Mutex
	pods  map[types.UID]life.Checkpoint
	dirty sets.Set[types.UID]
}

// ErrMissing says that there was no checkpoint, as at a first start.
var ErrMissing = errors.New("there is no checkpoint")

// Open reads the file at path. With an empty path, nothing is persisted. The store is usable even if loss is not nil,
// which only describes the state that could not be read.
func Open(path string, log logr.Logger) (s *Store, loss error) {
	s = &Store{log: log, pending: make(chan struct{}, 1), pods: map[types.UID]life.Checkpoint{}, dirty: sets.New[types.UID]()}
	if path == "" {
		return s, nil
	}
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		loss = ErrMissing
	}
	err := s.load(path)
	if err == nil {
		return s, loss
	}
	if errors.Is(err, bolterrors.ErrTimeout) {
		return s, fmt.Errorf("%s is in use by another process, so nothing will be kept", path)
	}
	if _, systemErr := errors.AsType[syscall.Errno](err); systemErr {
		return s, fmt.Errorf("cannot open %s (%w), so nothing will be kept", path, err)
	}
	loss = fmt.Errorf("%s is damaged (%w)", path, err)
	if s.db != nil {
		_ = s.db.Close()
		s.db = nil
	}
	// Write the records that could be read to the new file.
	s.dirty = sets.KeySet(s.pods)
	if err = datadir.MoveAside(path + ".damaged"); err == nil {
		err = os.Rename(path, path+".damaged")
	}
	if err == nil {
		err = s.load(path)
	}
	return s, errors.Join(loss, err)
}

// recoverFault returns as an error the panic or memory fault that bbolt hits on a corrupt file.
func recoverFault(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return read()
}

func (s *Store) load(path string) error { return recoverFault(func() error { return s.read(path) }) }

func (s *Store) read(path string) (err error) {
	if s.db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Millisecond}); err != nil {
		return err
	}
	return s.db.View(func(tx *bbolt.Tx) (err error) {
		pods := tx.Bucket([]byte(bucket))
		if pods == nil {
			return nil
		}
		var damage error
		err = pods.ForEach(func(uid, value []byte) error {
			var state life.Checkpoint
			if len(value) < 4 || binary.BigEndian.Uint32(value) != crc32.ChecksumIEEE(value[4:]) || json.Unmarshal(value[4:], &state) != nil {
				damage = errors.New("a record fails its checksum")
			} else {
				s.pods[types.UID(uid)] = state
			}
			return nil
		})
		return errors.Join(err, damage)
	})
}

// Get returns a pod's checkpoint. The caller must not modify it.
func (s *Store) Get(uid types.UID) life.Checkpoint {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pods[uid]
}

// Set replaces a pod's checkpoint. The zero value removes it.
func (s *Store) Set(uid types.UID, state life.Checkpoint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, had := s.pods[uid]
	switch {
	case state.IsZero() && !had, had && reflect.DeepEqual(old, state):
		return
	case state.IsZero():
		delete(s.pods, uid)
	default:
		s.pods[uid] = state
	}
	if s.db != nil {
		s.dirty.Insert(uid)
		select {
		case s.pending <- struct{}{}:
		default:
		}
	}
}

// UIDs returns the pods that have a checkpoint.
func (s *Store) UIDs() sets.Set[types.UID] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return sets.KeySet(s.pods)
}

// Run writes changes as they come, until ctx ends.
func (s *Store) Run(ctx context.Context) {
	for {
		select {
		case <-s.pending:
		case <-ctx.Done():
			return
		}
		if err := s.flush(); err != nil {
			s.log.Error(err, "Could not write the probe checkpoint")
		}
		select {
		case <-time.After(batchInterval):
		case <-ctx.Done():
		}
	}
}

func (s *Store) flush() error {
	s.mu.Lock()
	changes := make(map[types.UID]life.Checkpoint, len(s.dirty))
	for uid := range s.dirty {
		changes[uid] = s.pods[uid]
	}
	clear(s.dirty)
	s.mu.Unlock()
	if len(changes) == 0 {
		return nil
	}
	err := s.db.Update(func(tx *bbolt.Tx) error { return write(tx, changes) })
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.dirty = s.dirty.Union(sets.KeySet(changes))
	}
	return err
}

func write(tx *bbolt.Tx, changes map[types.UID]life.Checkpoint) error {
	pods, err := tx.CreateBucketIfNotExists([]byte(bucket))
	for uid, state := range changes {
		if err != nil {
			break
		}
		if state.IsZero() {
			err = pods.Delete([]byte(uid))
			continue
		}
		var text []byte
		if text, err = json.Marshal(state); err == nil {
			err = pods.Put([]byte(uid), append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(text)), text...))
		}
	}
	return err
}

// Close writes any pending changes. Call it after Run has returned.
func (s *Store) Close() error {
	if s.db == nil {
		return nil
	}
	return errors.Join(s.flush(), s.db.Close())
}

// Export encodes all checkpoints for Import.
func (s *Store) Export() ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return json.Marshal(s.pods)
}

// Import adds the checkpoints that Export encoded.
func (s *Store) Import(data []byte) error {
	var pods map[types.UID]life.Checkpoint
	if err := json.Unmarshal(data, &pods); err != nil {
		return err
	}
	for uid, state := range pods {
		s.Set(uid, state)
	}
	return nil
}
