package etcd

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
)

// Verify reads an etcd's folder without changing it. etcd itself would start
// empty where files are missing, and end the process where its database is damaged.
func Verify(dir string) (err error) {
	if !wal.Exist(datadir.ToWALDir(dir)) {
		return errors.New("etcd's log is missing")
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
		return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
			return bucket.ForEach(func(_, _ []byte) error { return nil })
		})
	})
}
