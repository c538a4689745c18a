package checkpoint

import (
	"errors"
	"fmt"
	"os"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

var errForeign = errors.New("it holds something else")

// CheckPath rejects a user's path if Open could not use it, or if it holds some other file, which Open would move aside
// as a damaged checkpoint. It never modifies an existing file.
func CheckPath(path string) error {
	if err := checkPath(path); err != nil {
		return fmt.Errorf("cannot keep a checkpoint in %s (%w): name a new file, or an earlier checkpoint", path, err)
	}
	return nil
}

func checkPath(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return errors.Unwrap(err)
	}
	info, err := file.Stat()
	if err = errors.Join(err, file.Close()); err != nil || info.Size() == 0 {
		return err
	}
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Millisecond})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return errors.New("another process uses it")
	} else if err != nil {
		return errForeign
	}
	err = recoverFault(func() error {
		return db.View(func(tx *bbolt.Tx) error {
			return tx.ForEach(func(name []byte, _ *bbolt.Bucket) error {
				if string(name) != bucket {
					return errForeign
				}
				return nil
			})
		})
	})
	if !errors.Is(err, errForeign) {
		// Open reports any damage, and keeps the file.
		err = nil
	}
	return errors.Join(err, db.Close())
}
