package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const temporaryPrefix = "minicp-ephemeral-"

// Temporary makes a data dir that Close removes. It also reclaims those that killed processes left.
func Temporary() (*Dir, error) {
	reclaim()
	path, err := os.MkdirTemp("", temporaryPrefix)
	if err != nil {
		return nil, fmt.Errorf("cannot make a temporary data dir (%w): set TMPDIR to a folder that you can write to", err)
	}
	d := &Dir{path: path, temporary: true}
	if err := d.take(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(path))
	}
	return d, nil
}

// reclaim does what it can: what it leaves, the next start tries again.
func reclaim() {
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), temporaryPrefix) {
			continue
		}
		path := filepath.Join(os.TempDir(), entry.Name())
		// The pid file is written under the lock, so a folder that is just being made is passed over.
		if _, err := os.Stat(filepath.Join(path, pidFile)); err != nil {
			continue
		}
		// Only a data dir that is meant to last has a format file, whatever its name.
		if _, err := os.Stat(filepath.Join(path, formatFile)); err == nil {
			continue
		}
		if _, held, err := Holder(path); err == nil && !held {
			_ = os.RemoveAll(path)
		}
	}
}
