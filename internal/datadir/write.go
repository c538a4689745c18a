package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// partial is the suffix of a file that is being written.
const partial = ".partial"

// WriteFile atomically replaces a file of the data dir. Only the user can read it.
func (d *Dir) WriteFile(name string, data []byte) error { return d.write(name, data, !d.temporary) }

func (d *Dir) write(name string, data []byte, sync bool) error {
	file, err := os.OpenFile(d.Path(name+partial), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = commit(file, err, d.Path(name), sync); err == nil && sync {
		d.Sync()
	}
	return err
}

// Replace atomically replaces the file at path, so that a crash leaves either the old or the new content. Only the user
// can read it.
func Replace(path string, write func(*os.File) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".minicp-")
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write %s: %w", path, cause.Err)
	} else if err != nil {
		return err
	}
	return commit(file, write(file), path, true)
}

// commit closes a file and renames it to path, or removes it if writing it failed with err.
//
// The atomic-file libraries do not fit. A temporary data dir must skip the sync, the new file must be private whatever
// the old one's mode, root must keep the old one's owner, and all of it must work on Windows.
func commit(file *os.File, err error, path string, sync bool) error {
	if err == nil && sync {
		err = file.Sync()
	}
	if uid, gid, other := otherOwner(path); other {
		// Some file systems do not support ownership.
		_ = file.Chown(uid, gid)
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

// Sync makes renames and removals in the directory durable, on systems that support it.
func (d *Dir) Sync() {
	if dir, err := os.Open(d.path); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}
