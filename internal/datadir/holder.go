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

	"github.com/gofrs/flock"
)

// Exists tells whether path is a data dir. It fails for a folder that holds anything else.
func Exists(path string) (bool, error) { return inspect(path) }

// Holder tells whether a process holds a data dir. The id is zero if it has not yet said who it is.
func Holder(path string) (pid int, held bool, err error) {
	lock := flock.New(filepath.Join(path, lockFile), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return 0, false, nil
	} else if err != nil || free {
		return 0, false, errors.Join(err, lock.Close())
	}
	return readPID(path), true, nil
}

func readPID(path string) int {
	text, _ := os.ReadFile(filepath.Join(path, pidFile))
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return max(pid, 0)
}

// owned tells the entries that minicp makes, the lock and the format file aside, from a user's.
func owned(name string) bool {
	return slices.ContainsFunc([]string{
		pidFile, "started", "clock-offset", "up.json", "kubeconfig", "probes.db", "probes.db.damaged",
		"etcd", "etcd.creating", "etcd.external", "etcd.before-restore", "restoring",
		"ca.pem", "front-proxy-ca.pem", "service-account.pem", "admin.pem", "server.pem",
		LogFile, "minicp-*.log", ".minicp-*", formatFile + partial,
	}, func(pattern string) bool {
		matched, _ := filepath.Match(pattern, name)
		return matched || name == pattern+partial
	})
}

// Remove deletes the folder and lets go of it. A user's files stay, and with them the
// folder. The format file goes last, so that a removal that was cut short can be done again.
func (d *Dir) Remove() error {
	entries, err := os.ReadDir(d.path)
	for _, entry := range entries {
		if name := entry.Name(); owned(name) {
			err = errors.Join(err, os.RemoveAll(d.Path(name)))
		}
	}
	if err = errors.Join(err, d.lock.Close()); err == nil {
		err = errors.Join(os.Remove(d.Path(lockFile)), os.Remove(d.Path(formatFile)))
	}
	if err != nil {
		return fmt.Errorf("removing %s: %w", d.path, err)
	}
	_ = os.Remove(d.path)
	return nil
}

// Has tells whether the data dir holds a file or folder.
func (d *Dir) Has(name string) bool {
	_, err := os.Lstat(d.Path(name))
	return !errors.Is(err, fs.ErrNotExist)
}

// Replace writes a file whole and private to the user, so that a crash leaves the old one or the new.
func Replace(path string, write func(*os.File) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".minicp-")
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write %s: %w", path, cause.Err)
	} else if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

// Sync makes the folder's renames and removals last, on systems that can.
func (d *Dir) Sync() {
	if folder, err := os.Open(d.path); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}
