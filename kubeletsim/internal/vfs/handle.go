package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

// Handle is an open file. It implements fs.File and io.Writer.
type Handle struct {
	fs     FS
	name   string
	at     location
	flag   int
	offset int
}

// Open opens a file for reading.
func (f FS) Open(name string) (*Handle, error) { return f.OpenFile(name, os.O_RDONLY, 0) }

// Create opens a file for writing, new or emptied.
func (f FS) Create(name string) (*Handle, error) {
	return f.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
}

// OpenFile takes the flags of os.OpenFile.
func (f FS) OpenFile(name string, flag int, perm fs.FileMode) (*Handle, error) {
	h := &Handle{fs: f, name: name, flag: flag}
	err := f.do("open", name, func() (err error) {
		switch h.at, err = f.walk(name, true); {
		case err != nil:
			return err
		case h.at.node == nil && flag&os.O_CREATE != 0:
			created := &node{mode: perm.Perm() &^ f.Umask}
			err, h.at.node = f.add(h.at, created), created
			return err
		case h.at.node == nil:
			return h.at.missing()
		}
		return h.check()
	})
	if err != nil {
		return nil, err
	}
	return h, nil
}

// check applies the flags to an existing file.
func (h *Handle) check() error {
	n := h.at.node
	switch writes := h.flag&(os.O_WRONLY|os.O_RDWR) != 0; {
	case h.flag&os.O_EXCL != 0:
		return syscall.EEXIST
	case h.flag&os.O_WRONLY == 0 && !h.fs.may(n, read):
		return syscall.EACCES
	case !writes:
		return nil
	case n.mode.IsDir():
		return syscall.EISDIR
	}
	if err := h.fs.mayChange(h.at.mount, n); err != nil || h.flag&os.O_TRUNC == 0 {
		return err
	}
	freed := len(n.data)
	n.data, n.modified = nil, h.fs.store.Now()
	return h.at.mount.Volume.charge(-int64(freed))
}

func (h *Handle) Read(into []byte) (count int, err error) {
	n := h.at.node
	if n.device != nil {
		return n.device(into)
	}
	err = h.fs.do("read", h.name, func() error {
		if n.mode.IsDir() {
			return syscall.EISDIR
		}
		count = copy(into, n.data[min(h.offset, len(n.data)):])
		h.offset += count
		return nil
	})
	if err == nil && count == 0 && len(into) > 0 {
		err = io.EOF
	}
	return count, err
}

func (h *Handle) Write(data []byte) (int, error) {
	n := h.at.node
	err := h.fs.do("write", h.name, func() error {
		if h.flag&(os.O_WRONLY|os.O_RDWR) == 0 {
			return syscall.EBADF
		} else if n.device != nil || n.unlinked {
			return nil
		} else if h.flag&os.O_APPEND != 0 {
			h.offset = len(n.data)
		}
		growth := max(h.offset+len(data)-len(n.data), 0)
		if err := h.at.mount.Volume.charge(int64(growth)); err != nil {
			return err
		}
		n.data, n.modified = append(n.data, make([]byte, growth)...), h.fs.store.Now()
		h.offset += copy(n.data[h.offset:], data)
		return nil
	})
	if err != nil {
		return 0, err
	}
	return len(data), nil
}

// Stat implements fs.File.
func (h *Handle) Stat() (fs.FileInfo, error) {
	h.fs.store.mu.Lock()
	defer h.fs.store.mu.Unlock()
	return h.fs.info(h.name, h.at), nil
}

// Close implements fs.File. A handle holds nothing that needs releasing.
func (*Handle) Close() error { return nil }

// ReadFile returns a file's content. A device is cut off at the size of a volume.
func (f FS) ReadFile(name string) ([]byte, error) {
	h, err := f.Open(name)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(h, MaxVolumeBytes))
}

// WriteFile works like os.WriteFile.
func (f FS) WriteFile(name string, data []byte, perm fs.FileMode) error {
	h, err := f.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, perm)
	if err == nil {
		_, err = h.Write(data)
	}
	return err
}

// Walk visits a file and, if it is a directory, all below it. A directory comes before its entries, and links are not followed.
func (f FS) Walk(name string, visit func(name string, info Info) error) error {
	info, err := f.Lstat(name)
	if err != nil {
		return err
	}
	if err := visit(name, info); errors.Is(err, fs.SkipDir) {
		return nil
	} else if err != nil || !info.IsDir() {
		return err
	}
	entries, err := f.ReadDir(name)
	for _, entry := range entries {
		if err := f.Walk(strings.TrimSuffix(name, "/")+"/"+entry.Name(), visit); err != nil {
			return err
		}
	}
	return err
}
