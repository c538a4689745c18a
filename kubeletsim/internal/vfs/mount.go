package vfs

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
)

// FS is a container's view of its volumes, as one user. Names are absolute, or relative to Dir.
type FS struct {
	Dir  string
	User Owner
	// Groups are the user's further groups.
	Groups []int64
	// Umask has the permissions that new files and directories do not get.
	Umask fs.FileMode
	// OnUnknown, if set, is told of a missing file that a real container may have: one of the image, or one that a
	// program which does not run may have written.
	OnUnknown func(name string)

	store  *Store
	mounts map[string]*Mount
}

// Mount is a part of a volume at a path.
type Mount struct {
	Path     string
	ReadOnly bool
	Volume   *Volume
	// Options are further ones, such as noexec.
	Options []string

	root *node
}

// New returns a file system with root mounted at /.
func New(root *Volume, readOnly bool) FS {
	return FS{Dir: "/", store: root.store, mounts: map[string]*Mount{"/": {Path: "/", ReadOnly: readOnly, Volume: root, root: root.root}}}
}

// Mount puts a volume, or a subpath of it, at a path. A missing subpath is created as a directory. One of a projected
// volume keeps its present content. Call it before the file system is used.
func (f FS) Mount(at string, volume *Volume, subPath string, readOnly bool) error {
	m := &Mount{Path: path.Join("/", at), ReadOnly: readOnly || volume.source != nil, Volume: volume, root: volume.root}
	f.mounts[m.Path] = m
	if subPath == "" {
		return nil
	}
	// With the volume as the root, a link in the subpath cannot lead out of it.
	inside := New(volume, false)
	return inside.do("mount", subPath, func() error {
		found, err := inside.walk(subPath, true)
		if _, missing := errors.AsType[*missingError](err); missing || err == nil && found.node == nil {
			found.node, err = f.store.addFile(volume.root, File{Path: path.Join("/", subPath), Mode: fs.ModeDir}), nil
			found.node.mode, found.node.GID = volume.root.mode, volume.root.GID
		}
		m.root = cmp.Or(found.node, m.root)
		return err
	})
}

// SetOptions gives a mount further options. Call it before the file system is used.
func (f FS) SetOptions(at string, options []string) { f.mounts[path.Join("/", at)].Options = options }

// Mounts lists the mounts in order of path.
func (f FS) Mounts() []*Mount {
	return slices.SortedFunc(maps.Values(f.mounts), func(a, b *Mount) int { return strings.Compare(a.Path, b.Path) })
}

// Quiet returns the file system without OnUnknown, for asking about a file that need not exist.
func (f FS) Quiet() FS {
	f.OnUnknown = nil
	return f
}

// Abs returns the clean absolute form of a name.
func (f FS) Abs(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(f.Dir, name)
}

// location is where a name leads. node is nil if only its last element is missing.
type location struct {
	path   string
	mount  *Mount
	parent *node
	node   *node
}

// missingError is ENOENT, with what is needed to tell whether a real container would lack the file too.
type missingError struct {
	volume           *Volume
	removed, partial bool
}

func (*missingError) Error() string { return syscall.ENOENT.Error() }

func (l location) missing() error {
	return &missingError{l.mount.Volume, l.parent.removed.Has(path.Base(l.path)), l.parent.partial}
}

const (
	maxLinks     = 40
	maxPathBytes = 4096
)

// walk resolves a name. follow says whether a link in its last element is followed.
func (f FS) walk(name string, follow bool) (location, error) {
	if name == "" {
		return location{}, syscall.ENOENT
	} else if !path.IsAbs(name) {
		name = f.Dir + "/" + name
	}
	root := f.mounts["/"]
	root.Volume.refresh()
	trail, rest := []location{{path: "/", mount: root, node: root.root}}, split(name)
	for links := 0; len(rest) > 0; {
		here, element := trail[len(trail)-1], rest[0]
		switch rest = rest[1:]; {
		case here.node == nil:
			return here, here.missing()
		case !here.node.mode.IsDir():
			return here, syscall.ENOTDIR
		case !f.may(here.node, execute):
			return here, syscall.EACCES
		case len(here.path)+len(element) > maxPathBytes:
			return here, syscall.ENAMETOOLONG
		case element == ".":
			continue
		case element == "..":
			trail = trail[:max(len(trail)-1, 1)]
			continue
		}
		next := f.step(here, element)
		if next.node == nil || next.node.mode&fs.ModeSymlink == 0 || len(rest) == 0 && !follow {
			trail = append(trail, next)
			continue
		}
		if links++; links > maxLinks {
			return here, syscall.ELOOP
		}
		if rest = append(split(string(next.node.data)), rest...); path.IsAbs(string(next.node.data)) {
			trail = trail[:1]
		}
	}
	return trail[len(trail)-1], nil
}

// step goes from a directory to one of its entries. Like a container runtime, it creates the directories that lead to a mount.
func (f FS) step(dir location, name string) location {
	next := location{path: path.Join(dir.path, name), mount: dir.mount, parent: dir.node, node: dir.node.children[name]}
	if m := f.mounts[next.path]; m != nil {
		m.Volume.refresh()
		next.mount, next.node = m, m.root
	} else if next.node == nil && slices.Contains(f.mountsBelow(dir.path), name) {
		next.node = f.store.addFile(dir.node, File{Path: name, Mode: fs.ModeDir})
	}
	return next
}

// mountsBelow returns the entries of a directory that are mounts or lead to one.
func (f FS) mountsBelow(dir string) (names []string) {
	for at := range f.mounts {
		if rest, below := strings.CutPrefix(at, strings.TrimSuffix(dir, "/")+"/"); below && rest != "" {
			names = append(names, split(rest)[0])
		}
	}
	return names
}

// existing is walk for a file that must exist.
func (f FS) existing(name string, follow bool) (location, error) {
	found, err := f.walk(name, follow)
	if err == nil && found.node == nil {
		err = found.missing()
	}
	return found, err
}

// do runs an operation under the lock, and turns its error into an *fs.PathError.
func (f FS) do(op, name string, operation func() error) error {
	err := func() error {
		f.store.mu.Lock()
		defer f.store.mu.Unlock()
		return operation()
	}()
	if missing, ok := errors.AsType[*missingError](err); ok {
		if f.OnUnknown != nil && !missing.removed && (missing.partial || missing.volume.Opaque != nil && missing.volume.Opaque()) {
			f.OnUnknown(f.Abs(name))
		}
		err = syscall.ENOENT
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return nil
}

// The permission bits of "others".
const read, write, execute fs.FileMode = 4, 2, 1

// may checks a permission. The owners of the image's directories are not known, so anybody may use those.
func (f FS) may(n *node, permission fs.FileMode) bool {
	switch {
	case f.User.UID == 0 || n.partial:
		return true
	case f.User.UID == n.UID:
		permission <<= 6
	case f.User.GID == n.GID || slices.Contains(f.Groups, n.GID):
		permission <<= 3
	}
	return n.mode&permission != 0
}

// mayChange checks that a node of a mount can be written.
func (f FS) mayChange(m *Mount, n *node) error {
	switch {
	case n.device != nil:
		return nil
	case m.ReadOnly:
		return syscall.EROFS
	case !f.may(n, write):
		return syscall.EACCES
	}
	return nil
}

// MarkPartial says that a real container has more files in a mount than are known.
func (f FS) MarkPartial(at string) {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	f.mounts[path.Join("/", at)].root.partial = true
}
