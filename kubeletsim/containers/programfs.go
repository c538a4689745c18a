package containers

import (
	"io"
	"io/fs"

	"github.com/minicp-dev/minicp/kubeletsim/internal/vfs"
	"github.com/minicp-dev/minicp/kubeletsim/program"
)

// programFS implements program.FS.
type programFS struct{ vfs.FS }

type ownedInfo struct{ fs.FileInfo }

func (i ownedInfo) Sys() any { return program.Owner(i.FileInfo.Sys().(vfs.Owner)) }

func (f programFS) Stat(name string) (fs.FileInfo, error) {
	info, err := f.FS.Stat(name)
	if err != nil {
		return nil, err
	}
	return ownedInfo{info}, nil
}

func (f programFS) Open(name string) (fs.File, error) {
	handle, err := f.FS.Open(name)
	if err != nil {
		return nil, err
	}
	file := &programFile{File: handle}
	if entries, err := f.ReadDir(name); err == nil {
		file.entries = entries
	}
	return file, nil
}

type programFile struct {
	fs.File
	entries []fs.DirEntry
}

func (f *programFile) Stat() (fs.FileInfo, error) {
	info, err := f.File.Stat()
	return ownedInfo{info}, err
}

func (f *programFile) ReadDir(count int) (entries []fs.DirEntry, _ error) {
	if count > 0 && len(f.entries) == 0 {
		return nil, io.EOF
	} else if count <= 0 || count > len(f.entries) {
		count = len(f.entries)
	}
	entries, f.entries = f.entries[:count], f.entries[count:]
	return entries, nil
}
