package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const temporaryPrefix = "minicp-ephemeral-"

// Temporary creates a data dir that Close removes. It also removes those that killed processes left behind.
func Temporary() (*Dir, error) {
	removeAbandoned()
	path, err := os.MkdirTemp("", temporaryPrefix)
	if err != nil {
		return nil, fmt.Errorf("cannot create a temporary data dir (%w): set TMPDIR to a directory that you can write to", err)
	}
	d := &Dir{path: path, temporary: true}
	if err := d.lockAndWritePID(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(path))
	}
	return d, nil
}

// removeAbandoned removes the temporary data dirs that no process holds. It ignores errors, since the next start tries
// again.
func removeAbandoned() {
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), temporaryPrefix) {
			continue
		}
		path := filepath.Join(os.TempDir(), entry.Name())
		// Skip a directory that is still being created. Its pid file is written only once it is locked.
		if _, err := os.Stat(filepath.Join(path, pidFile)); err != nil {
			continue
		}
		// Skip a persistent data dir that happens to have this prefix. Only those have a format file.
		if _, err := os.Stat(filepath.Join(path, formatFile)); err == nil {
			continue
		}
		if _, held, err := Holder(path); err == nil && !held {
			_ = os.RemoveAll(path)
		}
	}
}
