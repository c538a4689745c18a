package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// generatedName matches the rotated logs, the files that Replace is writing, and what Vacate has moved.
var generatedName = regexp.MustCompile(`^(minicp-\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d\.\d{3}\.log|\.minicp-\d+|(etcd\.before-restore|probes\.db\.damaged)\.\d+)$`)

// owned tells the entries that minicp makes from a user's.
func owned(name string) bool {
	return generatedName.MatchString(name) || slices.Contains([]string{
		formatFile, lockFile, pidFile, LogFile, "started", "clock-offset", "up.json", "kubeconfig", "probes.db", "probes.db.damaged",
		"etcd", "etcd.creating", "etcd.external", "etcd.before-restore", "restoring", "damaged",
		"ca.pem", "front-proxy-ca.pem", "service-account.pem", "admin.pem", "server.pem",
	}, strings.TrimSuffix(name, partial))
}

// Reserved tells whether an absolute path is, or is below, one of a data dir's own entries. It need not exist yet.
func Reserved(path string) bool {
	for parent := filepath.Dir(path); parent != path; path, parent = parent, filepath.Dir(parent) {
		if _, err := os.Stat(filepath.Join(parent, formatFile)); err == nil && owned(filepath.Base(path)) {
			return true
		}
	}
	return false
}

// Vacate frees a name without losing what has it: that becomes NAME.1, or NAME.2 if that is taken, and so on.
func Vacate(path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for number := 1; ; number++ {
		numbered := fmt.Sprintf("%s.%d", path, number)
		if _, err := os.Lstat(numbered); errors.Is(err, fs.ErrNotExist) {
			return os.Rename(path, numbered)
		} else if err != nil {
			return err
		}
	}
}

// Remove deletes the directory and lets go of it. A user's files stay, and with them the directory,
// as does a link to it. The format file goes last, so that a removal that was cut short can be done again.
func (d *Dir) Remove() error {
	if !d.lock.current() {
		return d.lock.release()
	}
	entries, err := os.ReadDir(d.path)
	for _, entry := range entries {
		if name := entry.Name(); owned(name) && name != lockFile && name != formatFile {
			err = errors.Join(err, os.RemoveAll(d.Path(name)))
		}
	}
	if err = errors.Join(err, d.lock.release()); err == nil {
		err = errors.Join(os.RemoveAll(d.Path(lockFile)), os.RemoveAll(d.Path(formatFile)))
	}
	if err != nil {
		return fmt.Errorf("removing %s: %w", d.path, err)
	}
	if info, err := os.Lstat(filepath.Clean(d.path)); err == nil && info.IsDir() {
		// This fails unless it is empty.
		_ = os.Remove(d.path)
	}
	return nil
}

// returnToOwner gives what root wrote in a user's data dir to that user, whose next start could not read it.
func (d *Dir) returnToOwner() error {
	uid, gid, other := otherOwner(d.path)
	if !other {
		return nil
	}
	root, err := os.OpenRoot(d.path)
	if err != nil {
		return err
	}
	return errors.Join(fs.WalkDir(root.FS(), ".", func(name string, _ fs.DirEntry, err error) error {
		if top, _, _ := strings.Cut(name, "/"); err == nil && owned(top) {
			// Some file systems have no owners to set.
			_ = root.Lchown(name, uid, gid)
		}
		return nil
	}), root.Close())
}
