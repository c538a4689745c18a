package datadir

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// lock holds the lock file, and also the directory itself where the system can lock one.
// So a cluster stays held when someone takes its lock file for stale, and removes it.
type lock struct {
	file, dir *flock.Flock
	identity  fs.FileInfo
}

func existingLock(path string) *flock.Flock { return flock.New(path, flock.SetFlag(os.O_RDONLY)) }

func acquire(path string) (*lock, error) {
	identity, err := os.Stat(path)
	if err != nil {
		return nil, unusable(path, err)
	}
	l := &lock{file: flock.New(filepath.Join(path, lockFile)), dir: existingLock(path), identity: identity}
	for _, part := range []*flock.Flock{l.dir, l.file} {
		// Holder has the lock for a moment when it looks, and a killed process may not have let go yet.
		brief, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
		_, err := part.TryLockContext(brief, 5*time.Millisecond)
		cancel()
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			return nil, errors.Join(&InUseError{Path: path, PID: readPID(path)}, l.release())
		case err != nil && part == l.file:
			return nil, errors.Join(unusable(path, err), l.release())
		}
	}
	return l, nil
}

// current tells whether the directory that was locked is still at its path.
func (l *lock) current() bool {
	now, err := os.Stat(l.dir.Path())
	return err == nil && os.SameFile(now, l.identity)
}

func (l *lock) release() error { return errors.Join(l.file.Close(), l.dir.Close()) }

// Holder tells whether a process holds a data dir. The id is zero if it has not yet said who it is.
func Holder(path string) (pid int, held bool, err error) {
	if held, _ = isLocked(path); !held {
		held, err = isLocked(filepath.Join(path, lockFile))
	}
	if !held {
		return 0, false, err
	}
	return readPID(path), true, nil
}

func isLocked(path string) (bool, error) {
	probe := existingLock(path)
	free, err := probe.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && !free, errors.Join(err, probe.Close())
}

func readPID(path string) int {
	text, _ := os.ReadFile(filepath.Join(path, pidFile))
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return max(pid, 0)
}
