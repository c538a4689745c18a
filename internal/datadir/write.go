package datadir

import (
	"fmt"
	"os"

	"github.com/moby/sys/atomicwriter"
)

// WriteFile replaces a file of the data dir. Only the user can read it.
func (d *Dir) WriteFile(name string, data []byte) error {
	if d.temporary {
		// Nobody reads this directory after a crash.
		return os.WriteFile(d.Path(name), data, 0o600)
	}
	defer d.Sync()
	return Replace(d.Path(name), data)
}

// Replace atomically replaces the file at path, so that a crash leaves either the old or the new content. Only its
// owner can read it. If root replaces a user's file, it stays that user's.
func Replace(path string, data []byte) error {
	uid, gid, other := otherOwner(path)
	if err := atomicwriter.WriteFile(path, data, 0o600); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	if other {
		// Some file systems do not support ownership.
		_ = os.Chown(path, uid, gid)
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
