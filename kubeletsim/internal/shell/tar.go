package shell

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/minicp-dev/minicp/kubeletsim/internal/vfs"
)

// runTar has what kubectl cp needs, and gzip.
func runTar(c *call) error {
	if len(c.args) > 0 && !strings.HasPrefix(c.args[0], "-") {
		c.args = slices.Concat([]string{"-" + c.args[0]}, c.args[1:])
	}
	given, err := c.options("cxtf:C:zvmop", "no-same-owner=o", "no-same-permissions=o", "directory=C", "file=f")
	if err != nil {
		return err
	}
	archive, flag := c.fds[0], os.O_RDONLY
	if given.has('c') {
		archive, flag = c.fds[1], os.O_WRONLY|os.O_CREATE|os.O_TRUNC
	}
	if name := given.value('f'); name != "" && name != "-" {
		var done func()
		if archive, done, err = c.open(c.ctx, name, flag); err != nil {
			return err
		}
		defer done()
	}
	files := c.fs
	files.Dir = files.Abs(cmp.Or(given.value('C'), "."))
	if files.User.UID == 0 || given.has('p') {
		files = withoutUmask(files)
	}
	if _, err := files.Stat("."); err != nil {
		return err
	}
	switch opened := (counted{archive, c.job, c.ctx}); {
	case given.has('c') && given.has('z'):
		compressed := gzip.NewWriter(opened)
		return cmp.Or(c.pack(files, compressed), compressed.Close())
	case given.has('c'):
		return c.pack(files, opened)
	case !given.has('x') && !given.has('t'):
		return errors.New("give one of -c, -x and -t")
	default:
		return c.unpack(files, bufio.NewReader(opened), given.has('t'))
	}
}

func (c *call) pack(files vfs.FS, out io.Writer) error {
	archive := tar.NewWriter(out)
	for _, root := range c.args {
		c.report(files.Walk(root, func(name string, info vfs.Info) (err error) {
			header := &tar.Header{Name: strings.TrimLeft(name, "/"), Mode: int64(octal(info.Mode())), Uid: int(info.UID), Gid: int(info.GID), ModTime: info.ModTime()}
			var data []byte
			switch {
			case info.IsDir():
				header.Typeflag, header.Name = tar.TypeDir, cmp.Or(strings.TrimSuffix(header.Name, "/"), ".")+"/"
			case info.Mode()&fs.ModeSymlink != 0:
				header.Typeflag = tar.TypeSymlink
				header.Linkname, err = files.ReadLink(name)
			case info.Mode().IsRegular():
				data, err = files.ReadFile(name)
				header.Typeflag, header.Size = tar.TypeReg, int64(len(data))
			default:
				return nil
			}
			if err == nil {
				err = archive.WriteHeader(header)
			}
			if err == nil {
				_, err = archive.Write(data)
			}
			return err
		}))
	}
	return archive.Close()
}

func (c *call) unpack(files vfs.FS, in *bufio.Reader, listOnly bool) (err error) {
	var plain io.Reader = in
	if magic, _ := in.Peek(2); string(magic) == "\x1f\x8b" {
		if plain, err = gzip.NewReader(in); err != nil {
			return err
		}
	}
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err = cmp.Or(err, c.step(c.ctx)); err != nil {
			return err
		} else if listOnly {
			c.report(c.printf("%s\n", header.Name))
			continue
		}
		name, mode := path.Join(".", path.Clean("/"+header.Name)), fs.FileMode(header.Mode).Perm()
		switch err = files.MkdirAll(path.Dir(name), 0o755); {
		case err != nil:
		case header.Typeflag == tar.TypeDir:
			err = files.MkdirAll(name, mode)
		case header.Typeflag == tar.TypeSymlink:
			err = files.Symlink(header.Linkname, name)
		case header.Typeflag == tar.TypeReg:
			var file *vfs.Handle
			if file, err = files.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode); err == nil {
				_, err = io.Copy(file, archive)
			}
		}
		if err != nil {
			return err
		}
	}
}
