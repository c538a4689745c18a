// Package datadir owns the folder that a cluster keeps its data in: its format
// version, its lock, and writes that a crash cannot tear.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Format is the version of the layout that this build writes.
const Format = 1

const (
	formatFile = "minicp-format"
	lockFile   = "lock"
	pidFile    = "pid"
	// LogFile is where `minicp up` logs. It may be there before the folder is a data dir.
	LogFile = "minicp.log"
)

// Dir is a data dir that this process holds.
type Dir struct {
	path      string
	lock      *lock
	temporary bool
}

// InUseError says that another cluster runs on a data dir.
type InUseError struct {
	Path string
	// PID is zero if the holder has not yet said who it is.
	PID int
}

func (e *InUseError) Error() string {
	holder := "another process"
	if e.PID != 0 {
		holder = "process " + strconv.Itoa(e.PID)
	}
	return fmt.Sprintf("data dir %s is in use by %s: stop that cluster, or choose another data dir", e.Path, holder)
}

// Open takes a data dir, and makes it if it is missing or empty. It changes
// nothing in a folder that it refuses.
func Open(path string) (*Dir, error) {
	formatted, err := inspect(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, unusable(path, err)
	}
	d := &Dir{path: path}
	if err := d.take(); err != nil {
		return nil, err
	}
	if !formatted {
		if err := errors.Join(os.Chmod(path, 0o700), d.WriteFile(formatFile, fmt.Appendln(nil, Format))); err != nil {
			return nil, errors.Join(unusable(path, err), d.Close())
		}
	}
	return d, nil
}

// inspect tells whether path is a data dir already, and fails if it cannot be used as one.
func inspect(path string) (formatted bool, err error) {
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, unusable(path, err)
	}
	text, err := os.ReadFile(filepath.Join(path, formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return !beforeFormat(path, e) }); i >= 0 {
			return false, fmt.Errorf("%s is no minicp data dir and holds other files, such as %q: choose a new or empty folder", path, entries[i].Name())
		}
		return false, nil
	}
	if err != nil {
		return false, unusable(path, err)
	}
	format, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || format < 1 {
		return false, fmt.Errorf("data dir %s is damaged: %s holds no format number; restore the folder, or choose another", path, formatFile)
	}
	if format > Format {
		return false, fmt.Errorf("data dir %s has format %d, and this minicp reads up to format %d: upgrade minicp, or choose another data dir", path, format, Format)
	}
	return true, nil
}

func unusable(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot use data dir %s (%w): choose a folder that you can write to", path, err)
}

// beforeFormat tells whether a first start that was cut short may have left an entry.
func beforeFormat(path string, entry fs.DirEntry) bool {
	switch entry.Name() {
	case lockFile:
		info, err := entry.Info()
		return err == nil && info.Mode().IsRegular() && info.Size() == 0
	case pidFile:
		// It is written under the lock, so alone it is another program's.
		_, err := os.Lstat(filepath.Join(path, lockFile))
		return err == nil
	}
	return slices.Contains([]string{pidFile + partial, formatFile + partial, LogFile, "lost+found"}, entry.Name())
}

func (d *Dir) take() (err error) {
	if d.lock, err = acquire(d.path); err != nil {
		return err
	}
	if err := d.write(pidFile, fmt.Appendln(nil, os.Getpid()), false); err != nil {
		return errors.Join(unusable(d.path, err), d.lock.release())
	}
	return nil
}

// Exists tells whether path is a data dir. It fails for a directory that holds anything else.
func Exists(path string) (bool, error) { return inspect(path) }

// Has tells whether the data dir holds a file or directory.
func (d *Dir) Has(name string) bool {
	_, err := os.Lstat(d.Path(name))
	return !errors.Is(err, fs.ErrNotExist)
}

// Path joins names to the folder's own.
func (d *Dir) Path(names ...string) string {
	return filepath.Join(append([]string{d.path}, names...)...)
}

// Temporary tells whether the folder goes at Close, so that nothing in it needs syncing.
func (d *Dir) Temporary() bool { return d.temporary }

// ReadFile reads a file of the data dir.
func (d *Dir) ReadFile(name string) ([]byte, error) { return os.ReadFile(d.Path(name)) }

// Close lets go of the folder, and removes it if it is temporary.
func (d *Dir) Close() error {
	if !d.lock.current() {
		// The directory has been removed, and one in its place is another cluster's.
		return d.lock.release()
	}
	// Without its pid file, no other process takes a temporary folder for abandoned.
	err := errors.Join(os.RemoveAll(d.Path(pidFile)), d.returnToOwner(), d.lock.release())
	if d.temporary {
		return os.RemoveAll(d.path)
	}
	return err
}
