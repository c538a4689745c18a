// Package vfs is a container's file system, in memory: volumes, and a mount table that puts them into one tree.
// No path of it leads to a file of the host.
package vfs

import (
	cryptorand "crypto/rand"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// MaxVolumeBytes bounds a writable volume and a container's own files.
	MaxVolumeBytes = 64 << 20
	// MaxTotalBytes bounds all those of a cluster.
	MaxTotalBytes = 1 << 30
	// nodeBytes is what a file or directory counts for, besides its name and content.
	nodeBytes = 256
)

// Store holds the volumes of one cluster. Its lock guards all of them.
type Store struct {
	Now func() time.Time

	mu   sync.Mutex
	used int64
}

// Owner is the user and group of a file.
type Owner struct{ UID, GID int64 }

type node struct {
	Owner
	mode     fs.FileMode
	modified time.Time
	// data is a file's content, or a link's target.
	data     []byte
	children map[string]*node
	// partial marks a directory of the image, which has more entries than are known. removed has those known to be gone.
	partial bool
	removed sets.Set[string]
	// device fills the buffer of a read. Writes to a device are discarded.
	device   func(into []byte) (int, error)
	unlinked bool
}

// Volume is a tree of files.
type Volume struct {
	// Type is the file system's, such as tmpfs.
	Type string
	// Opaque reports whether a program that does not run may have written to the volume. It may be nil.
	Opaque func() bool
	// SizeLimit, if set, lowers the limit that the volume was created with. It is called with the store's lock held.
	SizeLimit func() int64

	store       *Store
	root        *node
	used, limit int64
	// source gives the content of a projected volume, which was last projected as files.
	source func() []File
	files  []File
}

// NewVolume returns an empty volume that anybody may write to.
func (s *Store) NewVolume(fsType string, limit int64) *Volume {
	return &Volume{Type: fsType, store: s, limit: min(limit, MaxVolumeBytes), root: s.newDir(0o777, Owner{})}
}

func (s *Store) newDir(perm fs.FileMode, owner Owner) *node {
	return &node{Owner: owner, mode: fs.ModeDir | perm, modified: s.Now(), children: map[string]*node{}}
}

// SetMode sets the permissions and the sticky bit of the volume's directory, from their numeric form.
func (v *Volume) SetMode(mode int32) {
	v.store.mu.Lock()
	defer v.store.mu.Unlock()
	v.root.mode = fs.ModeDir | fs.FileMode(mode).Perm()
	if mode&0o1000 != 0 {
		v.root.mode |= fs.ModeSticky
	}
}

// SetGroup applies a pod's fsGroup: the volume, and what is created in it, belongs to that group, which may use it.
func (v *Volume) SetGroup(gid int64) {
	v.store.mu.Lock()
	defer v.store.mu.Unlock()
	v.root.GID = gid
	v.root.mode |= fs.ModeSetgid | 0o770
}

// Free drops a volume's files, and returns its space to the cluster.
func (v *Volume) Free() {
	v.store.mu.Lock()
	defer v.store.mu.Unlock()
	v.store.used -= v.used
	v.used, v.limit = 0, 0
	clear(v.root.children)
}

// charge accounts for bytes that are added or, if negative, given back.
func (v *Volume) charge(bytes int64) error {
	if bytes > 0 && (v.used+bytes > v.limit || v.SizeLimit != nil && v.used+bytes > v.SizeLimit() || v.store.used+bytes > MaxTotalBytes) {
		return syscall.ENOSPC
	}
	bytes = max(bytes, -v.used)
	v.used, v.store.used = v.used+bytes, v.store.used+bytes
	return nil
}

// File is the content of a file that a kubelet or an image provides.
type File struct {
	Owner
	Path, Data string
	Mode       fs.FileMode
}

// addFile adds a file below dir, with the directories that lead to it. They count against no limit.
func (s *Store) addFile(dir *node, file File) *node {
	names := split(file.Path)
	for i, name := range names {
		child := dir.children[name]
		if i == len(names)-1 && !file.Mode.IsDir() {
			child = &node{Owner: file.Owner, mode: file.Mode, modified: s.Now(), data: []byte(file.Data)}
		} else if child == nil || !child.mode.IsDir() {
			child = s.newDir(0o755, Owner{GID: dir.GID})
			child.partial = dir.partial
		}
		dir.children[name], dir = child, child
	}
	return dir
}

// NewRoot returns a container's own layer, with the files that every container has.
func (s *Store) NewRoot(files []File) *Volume {
	v := s.NewVolume("overlay", MaxVolumeBytes)
	v.root.mode, v.root.partial = fs.ModeDir|0o755, true
	for _, dir := range []string{"bin", "etc", "home", "opt", "proc", "root", "sbin", "sys", "usr/bin", "usr/local/bin", "var/lib", "var/log"} {
		s.addFile(v.root, File{Path: dir, Mode: fs.ModeDir})
	}
	for _, dir := range []string{"dev", "dev/shm", "mnt", "run", "tmp", "var/run", "var/tmp"} {
		scratch := s.addFile(v.root, File{Path: dir, Mode: fs.ModeDir})
		scratch.partial, scratch.mode = false, fs.ModeDir|fs.ModeSticky|0o777
	}
	for name, read := range map[string]func([]byte) (int, error){
		"null": func([]byte) (int, error) { return 0, io.EOF }, "random": cryptorand.Read, "urandom": cryptorand.Read,
		"zero": func(into []byte) (int, error) {
			clear(into)
			return len(into), nil
		},
	} {
		s.addFile(v.root, File{Path: "dev/" + name, Mode: fs.ModeDevice | fs.ModeCharDevice | 0o666}).device = read
	}
	for _, file := range files {
		s.addFile(v.root, file)
	}
	return v
}

// NewProjected returns a volume whose files are asked for at each access. source is called with the store's lock held.
func (s *Store) NewProjected(source func() []File) *Volume {
	v := s.NewVolume("tmpfs", 0)
	v.source, v.root.mode = source, fs.ModeDir|fs.ModeSticky|0o777
	return v
}

// refresh lays a projected volume out as a kubelet does, so that all files change at once: key is a link to
// ..data/key, and ..data is a link to a directory that is named after the time of the change.
func (v *Volume) refresh() {
	if v.source == nil {
		return
	}
	files := v.source()
	if len(v.root.children) > 0 && slices.Equal(files, v.files) {
		return
	}
	s, stamp := v.store, v.store.Now().UTC().Format("..2006_01_02_15_04_05.000000000")
	v.files = files
	clear(v.root.children)
	current := s.addFile(v.root, File{Path: stamp, Mode: fs.ModeDir})
	s.addFile(v.root, File{Path: "..data", Data: stamp, Mode: fs.ModeSymlink | 0o777})
	for _, file := range files {
		s.addFile(current, file)
	}
	for name := range current.children {
		s.addFile(v.root, File{Path: name, Data: "..data/" + name, Mode: fs.ModeSymlink | 0o777})
	}
}

func split(name string) []string {
	return strings.FieldsFunc(name, func(r rune) bool { return r == '/' })
}
