package vfs

import (
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Info is an fs.FileInfo. Sys returns the Owner.
type Info struct {
	Owner
	// Writable and Readable say what the user may do.
	Writable, Readable bool
	// NoExec says that its mount lets no file run.
	NoExec bool
	// FSType is that of the file's volume.
	FSType string

	name     string
	size     int64
	mode     fs.FileMode
	modified time.Time
}

func (i Info) Name() string       { return i.name }         //nolint:revive // fs.FileInfo
func (i Info) Size() int64        { return i.size }         //nolint:revive // fs.FileInfo
func (i Info) Mode() fs.FileMode  { return i.mode }         //nolint:revive // fs.FileInfo
func (i Info) ModTime() time.Time { return i.modified }     //nolint:revive // fs.FileInfo
func (i Info) IsDir() bool        { return i.mode.IsDir() } //nolint:revive // fs.FileInfo
func (i Info) Sys() any           { return i.Owner }        //nolint:revive // fs.FileInfo

func (f FS) info(name string, l location) Info {
	n := l.node
	return Info{
		Owner: n.Owner, Writable: f.mayChange(l.mount, n) == nil, Readable: f.may(n, read), NoExec: slices.Contains(l.mount.Options, "noexec"),
		FSType: l.mount.Volume.Type, name: path.Base(name), size: int64(len(n.data)), mode: n.mode, modified: n.modified,
	}
}

// with runs an operation on an existing file.
func (f FS) with(op, name string, follow bool, operation func(location) error) error {
	return f.do(op, name, func() error {
		found, err := f.existing(name, follow)
		if err != nil {
			return err
		}
		return operation(found)
	})
}

// Stat describes a file, or the target of a link.
func (f FS) Stat(name string) (Info, error) { return f.stat(name, true) }

// Lstat describes a file or a link.
func (f FS) Lstat(name string) (Info, error) { return f.stat(name, false) }

func (f FS) stat(name string, follow bool) (info Info, err error) {
	err = f.with("stat", name, follow, func(l location) error {
		info = f.info(name, l)
		return nil
	})
	return info, err
}

// RealPath returns a name without links.
func (f FS) RealPath(name string) (resolved string, err error) {
	err = f.with("realpath", name, true, func(l location) error {
		resolved = l.path
		return nil
	})
	return resolved, err
}

// ReadLink returns a link's target.
func (f FS) ReadLink(name string) (target string, err error) {
	err = f.with("readlink", name, false, func(l location) error {
		if l.node.mode&fs.ModeSymlink == 0 {
			return syscall.EINVAL
		}
		target = string(l.node.data)
		return nil
	})
	return target, err
}

// ReadDir lists a directory in order of name.
func (f FS) ReadDir(name string) (entries []fs.DirEntry, err error) {
	err = f.with("open", name, true, func(dir location) error {
		if !dir.node.mode.IsDir() {
			return syscall.ENOTDIR
		} else if !f.may(dir.node, read) {
			return syscall.EACCES
		}
		for _, child := range sets.List(sets.KeySet(dir.node.children).Insert(f.mountsBelow(dir.path)...)) {
			entries = append(entries, fs.FileInfoToDirEntry(f.info(child, f.step(dir, child))))
		}
		return nil
	})
	return entries, err
}

// add puts a new node where a name leads.
func (f FS) add(at location, n *node) error {
	name := path.Base(at.path)
	if at.node != nil {
		return syscall.EEXIST
	} else if err := f.mayChange(at.mount, at.parent); err != nil {
		return err
	} else if err := at.mount.Volume.charge(int64(nodeBytes + len(name) + len(n.data))); err != nil {
		return err
	}
	n.Owner, n.modified, at.parent.modified = f.User, f.store.Now(), f.store.Now()
	if at.parent.mode&fs.ModeSetgid != 0 {
		if n.GID = at.parent.GID; n.mode.IsDir() {
			n.mode |= fs.ModeSetgid
		}
	}
	at.parent.children[name] = n
	return nil
}

func (f FS) create(op, name string, n *node) error {
	return f.do(op, name, func() error {
		at, err := f.walk(name, false)
		if err != nil {
			return err
		}
		return f.add(at, n)
	})
}

// Mkdir creates a directory.
func (f FS) Mkdir(name string, perm fs.FileMode) error {
	return f.create("mkdir", name, f.store.newDir(perm.Perm()&^f.Umask, Owner{}))
}

// MkdirAll creates a directory and its missing parents.
func (f FS) MkdirAll(name string, perm fs.FileMode) error {
	at := "/"
	for _, element := range split(f.Abs(name)) {
		at = path.Join(at, element)
		if info, err := f.Quiet().Stat(at); err == nil && info.IsDir() {
			continue
		}
		if err := f.Mkdir(at, perm); err != nil {
			return err
		}
	}
	return nil
}

// Symlink creates a link.
func (f FS) Symlink(target, name string) error {
	return f.create("symlink", name, &node{mode: fs.ModeSymlink | 0o777, data: []byte(target)})
}

// maxRemoved bounds the names that a directory remembers as removed.
const maxRemoved = 256

// detach takes a node out of its directory.
func (f FS) detach(l location) error {
	if l.parent == nil || l.node == l.mount.root {
		return syscall.EBUSY
	} else if err := f.mayChange(l.mount, l.parent); err != nil {
		return err
	}
	name := path.Base(l.path)
	delete(l.parent.children, name)
	if l.parent.removed == nil || len(l.parent.removed) >= maxRemoved {
		l.parent.removed = sets.New[string]()
	}
	l.parent.removed.Insert(name)
	l.parent.modified = f.store.Now()
	return nil
}

func (f FS) remove(l location) error {
	if len(l.node.children) > 0 {
		return syscall.ENOTEMPTY
	} else if err := f.detach(l); err != nil {
		return err
	}
	l.node.unlinked = true
	return l.mount.Volume.charge(-int64(nodeBytes + len(path.Base(l.path)) + len(l.node.data)))
}

// Remove deletes a file or an empty directory.
func (f FS) Remove(name string) error { return f.with("remove", name, false, f.remove) }

// Rename moves a file within one mount, in place of any that is there.
func (f FS) Rename(from, to string) error {
	return f.with("rename", from, false, func(source location) error {
		target, err := f.walk(to, false)
		switch {
		case err != nil || target.node == source.node:
			return err
		case target.mount != source.mount || target.parent == nil:
			return syscall.EXDEV
		case strings.HasPrefix(target.path, source.path+"/"):
			return syscall.EINVAL
		}
		if err = cmp.Or(f.mayChange(target.mount, target.parent), f.mayChange(source.mount, cmp.Or(source.parent, source.node))); err == nil && target.node != nil {
			err = f.remove(target)
		}
		if err == nil {
			err = f.detach(source)
		}
		if err == nil {
			target.parent.children[path.Base(target.path)] = source.node
		}
		return err
	})
}

func (f FS) alter(op, name string, allowed func(*node) bool, change func(*node)) error {
	return f.with(op, name, true, func(l location) error {
		if l.mount.ReadOnly {
			return syscall.EROFS
		} else if f.User.UID != 0 && !l.node.partial && !allowed(l.node) {
			return syscall.EPERM
		}
		change(l.node)
		return nil
	})
}

// Chmod sets a file's permissions.
func (f FS) Chmod(name string, mode fs.FileMode) error {
	return f.alter("chmod", name, func(n *node) bool { return n.UID == f.User.UID }, func(n *node) { n.mode = n.mode.Type() | mode&^fs.ModeType })
}

// Chown sets a file's owner.
func (f FS) Chown(name string, owner Owner) error {
	return f.alter("chown", name, func(n *node) bool { return n.UID == f.User.UID && owner.UID == n.UID }, func(n *node) { n.Owner = owner })
}

// Touch sets a file's modification time to now.
func (f FS) Touch(name string) error {
	return f.alter("touch", name, func(n *node) bool { return f.may(n, write) }, func(n *node) { n.modified = f.store.Now() })
}
