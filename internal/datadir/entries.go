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

// generatedName matches rotated logs, and the entries renamed by MoveAside.
var generatedName = regexp.MustCompile(`^(minicp-\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d\.\d{3}\.log|(etcd\.before-restore|probes\.db\.damaged)\.\d+)$`)

// owned reports whether an entry was created by minicp, and not by the user.
func owned(name string) bool {
	name, _ = targetOf(name)
	return generatedName.MatchString(name) || slices.Contains([]string{
		formatFile, lockFile, pidFile, LogFile, "started", "clock-offset", "kubernetes-version", "up.json", "minicp-setup.json", "kubeconfig", "probes.db", "probes.db.damaged",
		"etcd", "etcd.creating", "etcd.external", "etcd.before-restore", "restoring", "damaged",
		"ca.pem", "front-proxy-ca.pem", "service-account.pem", "admin.pem", "server.pem",
	}, name)
}

// targetOf returns the file that a temporary file of Replace was to become, or else name.
func targetOf(name string) (target string, partial bool) {
	if target, partial = strings.CutPrefix(name, ".tmp-"); partial {
		target = strings.TrimRight(target, "0123456789")
	}
	return target, partial
}

// Reserved reports whether an absolute path is one of minicp's own entries in a data dir, or is below one. The path
// need not exist yet.
func Reserved(path string) bool {
	for parent := filepath.Dir(path); parent != path; path, parent = parent, filepath.Dir(parent) {
		if _, err := os.Stat(filepath.Join(parent, formatFile)); err == nil && owned(filepath.Base(path)) {
			return true
		}
	}
	return false
}

// MoveAside renames path to path.1, or to path.2 if that exists, and so on. It does nothing if path does not exist.
func MoveAside(path string) error {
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

// Remove deletes minicp's entries and unlocks the directory. The directory itself stays if it holds files of the
// user's, or is a symbolic link. The format file is deleted last, so that an interrupted removal can be repeated.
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
