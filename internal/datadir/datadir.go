// Package datadir manages the directory that holds a cluster's data: its format version, its lock, and atomic writes.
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
	// LogFile is where `minicp up` logs. It may exist before the directory has been initialized.
	LogFile = "minicp.log"
)

// Dir is a data dir that this process has locked.
type Dir struct {
	path      string
	lock      *lock
	temporary bool
}

// InUseError says that another cluster runs on a data dir.
type InUseError struct {
	Path string
	// PID is zero if the other process has not written its pid file yet.
	PID int
}

func (e *InUseError) Error() string {
	holder := "another process"
	if e.PID != 0 {
		holder = "process " + strconv.Itoa(e.PID)
	}
	return fmt.Sprintf("data dir %s is in use by %s: stop that cluster, or choose another data dir", e.Path, holder)
}

// Open locks a data dir, and initializes it if it is missing or empty. If it rejects the directory, it changes nothing
// in it.
func Open(path string) (*Dir, error) {
	formatted, err := inspect(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, unusable(path, err)
	}
	d := &Dir{path: path}
	if err := d.lockAndWritePID(); err != nil {
		return nil, err
	}
	if !formatted {
		if err := errors.Join(os.Chmod(path, 0o700), d.WriteFile(formatFile, fmt.Appendln(nil, Format))); err != nil {
			return nil, errors.Join(unusable(path, err), d.Close())
		}
	}
	return d, nil
}

// inspect reports whether path is a data dir already, and fails if it cannot be used as one.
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
			return false, fmt.Errorf("%s is not a minicp data dir and holds other files, such as %q: choose a new or empty directory", path, entries[i].Name())
		}
		return false, nil
	}
	if err != nil {
		return false, unusable(path, err)
	}
	format, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || format < 1 {
		return false, fmt.Errorf("data dir %s is damaged: %s holds no format number; restore the directory, or choose another", path, formatFile)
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
	return fmt.Errorf("cannot use data dir %s (%w): choose a directory that you can write to", path, err)
}

// beforeFormat reports whether an entry could be left over from a first start that was interrupted.
func beforeFormat(path string, entry fs.DirEntry) bool {
	switch entry.Name() {
	case lockFile:
		info, err := entry.Info()
		return err == nil && info.Mode().IsRegular() && info.Size() == 0
	case pidFile:
		// minicp creates the lock file first, so a pid file without one belongs to another program.
		_, err := os.Lstat(filepath.Join(path, lockFile))
		return err == nil
	}
	if target, partial := targetOf(entry.Name()); partial {
		return target == pidFile || target == formatFile
	}
	return entry.Name() == LogFile || entry.Name() == "lost+found"
}

func (d *Dir) lockAndWritePID() (err error) {
	if d.lock, err = acquire(d.path); err != nil {
		return err
	}
	if err := d.WriteFile(pidFile, fmt.Appendln(nil, os.Getpid())); err != nil {
		return errors.Join(unusable(d.path, err), d.lock.release())
	}
	return nil
}

// Exists reports whether path is a data dir. It fails for a directory that holds anything else.
func Exists(path string) (bool, error) { return inspect(path) }

// Has reports whether the data dir holds a file or directory.
func (d *Dir) Has(name string) bool {
	_, err := os.Lstat(d.Path(name))
	return !errors.Is(err, fs.ErrNotExist)
}

// Path returns the path of an entry of the data dir.
func (d *Dir) Path(names ...string) string {
	return filepath.Join(append([]string{d.path}, names...)...)
}

// Temporary reports whether Close removes the directory, in which case nothing in it needs syncing.
func (d *Dir) Temporary() bool { return d.temporary }

// ReadFile reads a file of the data dir.
func (d *Dir) ReadFile(name string) ([]byte, error) { return os.ReadFile(d.Path(name)) }

// Close unlocks the directory, and removes it if it is temporary.
func (d *Dir) Close() error {
	if !d.lock.current() {
		// The directory was removed while we held it. Anything now at its path belongs to another cluster.
		return d.lock.release()
	}
	// Remove the pid file before unlocking, so that removeAbandoned in another process skips this directory.
	err := errors.Join(os.RemoveAll(d.Path(pidFile)), d.returnToOwner(), d.lock.release())
	if d.temporary {
		return os.RemoveAll(d.path)
	}
	return err
}
