package etcd

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
)

// Verify reads an etcd's directory without changing it. etcd itself would start
// empty where files are missing, and end the process where its database is damaged.
func Verify(dir string) (err error) {
	logged, err := lastEntry(datadir.ToWALDir(dir))
	if err != nil {
		return err
	}
	path := datadir.ToBackendFileName(dir)
	info, err := os.Stat(path)
	if err != nil || info.Size() == 0 {
		return errors.New("etcd's database is missing")
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			err = fmt.Errorf("etcd's database: %w", err)
		}
	}()
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	return db.View(func(tx *bbolt.Tx) error {
		if tx.Size() > info.Size() {
			return errors.New("the file is cut short")
		}
		if index := tx.Bucket(schema.Meta.Name()).Get(schema.MetaConsistentIndexKeyName); len(index) == 8 {
			// etcd would wait for ever for the entries between the two.
			if applied := binary.BigEndian.Uint64(index); logged < applied {
				return fmt.Errorf("it has applied entry %d, and the log breaks off after entry %d", applied, logged)
			}
		}
		return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
			return bucket.ForEach(func(_, _ []byte) error { return nil })
		})
	})
}

// lastEntry is the index of the last entry that can be read from the log's newest segment.
func lastEntry(dir string) (last uint64, err error) {
	names, _ := fileutil.ReadDir(dir, fileutil.WithExt(".wal"))
	if len(names) == 0 {
		return 0, errors.New("etcd's log is missing")
	}
	newest := names[len(names)-1]
	var sequence, first uint64
	if _, err := fmt.Sscanf(newest, "%016x-%016x.wal", &sequence, &first); err != nil {
		return 0, fmt.Errorf("%s is no part of etcd's log", newest)
	}
	file, err := os.Open(filepath.Join(dir, newest))
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	last = max(first, 1) - 1
	// A torn record at the end is what a crash leaves, and etcd drops it.
	for decoder, record := wal.NewDecoder(fileutil.NewFileReader(file)), new(walpb.Record); decoder.Decode(record) == nil; {
		switch record.GetType() {
		case wal.CrcType:
			decoder.UpdateCRC(record.GetCrc())
		case wal.EntryType:
			last = wal.MustUnmarshalEntry(record.Data).GetIndex()
		}
	}
	return last, nil
}
