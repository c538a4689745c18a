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

// lock holds a file lock on the lock file and, where the system allows it, on the directory too. So the data dir stays
// locked even if someone deletes the lock file, thinking that it is stale.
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
	for _, fileLock := range []*flock.Flock{l.dir, l.file} {
		// Retry briefly: Holder takes the lock for a moment to test it, and a killed process may not have released it
		// yet.
		ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
		_, err := fileLock.TryLockContext(ctx, 5*time.Millisecond)
		cancel()
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			return nil, errors.Join(&InUseError{Path: path, PID: readPID(path)}, l.release())
		case err != nil && fileLock == l.file:
			return nil, errors.Join(unusable(path, err), l.release())
		}
	}
	return l, nil
}

// current reports whether the directory that was locked is still at its path.
func (l *lock) current() bool {
	now, err := os.Stat(l.dir.Path())
	return err == nil && os.SameFile(now, l.identity)
}

func (l *lock) release() error { return errors.Join(l.file.Close(), l.dir.Close()) }

// Holder reports whether a process has locked a data dir. pid is zero if that process has not written its pid file yet.
func Holder(path string) (pid int, held bool, err error) {
	held, _ = isLocked(path)
	if !held {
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
