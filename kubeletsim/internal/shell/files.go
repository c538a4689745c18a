package shell

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	utilrand "k8s.io/apimachinery/pkg/util/rand"

	"github.com/minicp-dev/minicp/kubeletsim/internal/vfs"
)

// eachOperand parses the options, and then reports the error of each operand.
func (c *call) eachOperand(letters string, do func(given given, name string) error) error {
	given, err := c.options(letters, "parents=p", "recursive=r", "force=f")
	if err != nil || !given.has('f') && c.need(1) != nil {
		return cmp.Or(err, c.need(1))
	}
	for _, name := range c.args {
		c.report(do(given, name))
	}
	return nil
}

func touch(c *call) error {
	return c.eachOperand("am", func(_ given, name string) error {
		if _, err := c.fs.Quiet().Stat(name); err == nil {
			return c.fs.Touch(name)
		}
		_, err := c.fs.Create(name)
		return err
	})
}

func mkdir(c *call) error {
	return c.eachOperand("pvm:", func(given given, name string) error {
		create := c.fs.Mkdir
		if given.has('p') {
			create = c.fs.MkdirAll
		}
		if err := create(name, 0o777); err != nil || !given.has('m') {
			return err
		}
		return c.changeMode(name, given.value('m'))
	})
}

func mktemp(c *call) error {
	given, err := c.options("d")
	if err != nil || len(c.args) > 0 {
		return cmp.Or[error](err, lacks("mktemp with a template"))
	}
	name := "/tmp/tmp." + utilrand.String(6)
	if given.has('d') {
		err = c.fs.Mkdir(name, 0o700)
	} else {
		err = c.fs.WriteFile(name, nil, 0o600)
	}
	if err != nil {
		return err
	}
	return c.printf("%s\n", name)
}

func rmdir(c *call) error {
	return c.eachOperand("", func(_ given, name string) error { return c.fs.Remove(name) })
}

func rm(c *call) error {
	return c.eachOperand("rRfv", func(given given, name string) error {
		files := c.fs
		if given.has('f') {
			files = files.Quiet()
		}
		switch info, err := files.Lstat(name); {
		case given.has('f') && errors.Is(err, fs.ErrNotExist):
			return nil
		case err == nil && info.IsDir() && !given.has('r') && !given.has('R'):
			return &fs.PathError{Op: "remove", Path: name, Err: syscall.EISDIR}
		}
		return c.removeAll(name)
	})
}

func (c *call) removeAll(root string) error {
	var names []string
	err := c.fs.Walk(root, func(name string, _ vfs.Info) error {
		names = append(names, name)
		return c.step(c.ctx)
	})
	for _, name := range slices.Backward(names) {
		err = cmp.Or(err, c.fs.Remove(name))
	}
	return err
}

// transfer calls do for each source of cp, mv or ln, with the name that it gets.
func (c *call) transfer(letters string, do func(given given, from, to string) error) error {
	given, err := c.options(letters+"fv", "recursive=r", "force=f", "verbose=v", "dereference=L", "symbolic=s")
	if err = cmp.Or(err, c.need(2)); err != nil {
		return err
	}
	target := c.args[len(c.args)-1]
	files := c.fs.Quiet()
	if strings.HasSuffix(target, "/") || len(c.args) > 2 {
		files = c.fs
	}
	info, err := files.Stat(target)
	if len(c.args) > 2 && (err != nil || !info.IsDir()) {
		return cmp.Or(err, fmt.Errorf("'%s' is not a directory", target))
	}
	for _, from := range c.args[:len(c.args)-1] {
		to := target
		if info.IsDir() && (c.tool != "ln" || !given.has('n')) {
			to = path.Join(target, path.Base(from))
		}
		err := do(given, from, to)
		if err == nil && given.has('v') {
			err = c.printf("'%s' -> '%s'\n", from, to)
		}
		c.report(err)
	}
	return nil
}

func cp(c *call) error {
	return c.transfer("rRapLn", func(given given, from, to string) error {
		recursive := given.has('r') || given.has('R') || given.has('a')
		if info, err := c.fs.Stat(from); err == nil && info.IsDir() && !recursive {
			return fmt.Errorf("omitting directory '%s'", from)
		} else if _, err := c.fs.Quiet().Stat(to); err == nil && given.has('n') && !info.IsDir() {
			return nil
		}
		files := c.fs
		if given.has('p') || given.has('a') {
			files = withoutUmask(files)
		}
		return c.copyAll(files, from, to, given.has('L') || !recursive)
	})
}

// copyAll creates the copies with the umask of files.
func (c *call) copyAll(files vfs.FS, from, to string, follow bool) error {
	info, err := listing{call: c}.stat(from, follow)
	switch err = cmp.Or(err, c.step(c.ctx)); {
	case err != nil:
		return err
	case strings.HasPrefix(c.fs.Abs(to)+"/", strings.TrimSuffix(c.fs.Abs(from), "/")+"/"):
		return fmt.Errorf("can't copy '%s' into itself", from)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := c.fs.ReadLink(from)
		_ = c.fs.Quiet().Remove(to) // Symlink reports what is in the way.
		return cmp.Or(err, c.fs.Symlink(target, to))
	case !info.IsDir():
		data, err := c.fs.ReadFile(from)
		if err != nil {
			return err
		}
		return files.WriteFile(to, data, info.Mode())
	}
	if err := files.Mkdir(to, info.Mode()); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	entries, err := c.fs.ReadDir(from)
	for _, entry := range entries {
		if err == nil {
			err = c.copyAll(files, from+"/"+entry.Name(), to+"/"+entry.Name(), follow)
		}
	}
	return err
}

func mv(c *call) error {
	return c.transfer("", func(_ given, from, to string) error {
		if err := c.fs.Rename(from, to); !errors.Is(err, syscall.EXDEV) {
			return err
		} else if err := c.copyAll(withoutUmask(c.fs), from, to, false); err != nil {
			return err
		}
		return c.removeAll(from)
	})
}

func ln(c *call) error {
	if !slices.ContainsFunc(c.args, func(arg string) bool { return strings.HasPrefix(arg, "-") && strings.Contains(arg, "s") }) {
		return lacks("hard links")
	}
	return c.transfer("sn", func(given given, from, to string) error {
		if given.has('f') {
			_ = c.fs.Quiet().Remove(to) // Symlink reports what is in the way.
		}
		return c.fs.Symlink(from, to)
	})
}

// alter is chmod or chown: the first operand is the change, and the others are files.
func (c *call) alter(change func(name, how string) error) error {
	recursive := len(c.args) > 0 && (c.args[0] == "-R" || c.args[0] == "--recursive")
	if recursive {
		c.args = c.args[1:]
	}
	if err := c.need(2); err != nil {
		return err
	} else if slices.ContainsFunc(c.args[1:], func(arg string) bool { return strings.HasPrefix(arg, "-") }) {
		return lacks("%s with these options", c.tool)
	}
	for _, root := range c.args[1:] {
		err := c.fs.Walk(root, func(name string, _ vfs.Info) error {
			if err := cmp.Or(c.step(c.ctx), change(name, c.args[0])); err != nil || recursive {
				return err
			}
			return fs.SkipDir
		})
		if _, isLack := errors.AsType[*Lack](err); isLack {
			return err
		}
		c.report(err)
	}
	return nil
}

func chown(c *call) error {
	return c.alter(func(name, how string) error {
		info, err := c.fs.Stat(name)
		if err != nil {
			return err
		}
		user, group, _ := strings.Cut(strings.ReplaceAll(how, "root", "0"), ":")
		uid, badUser := strconv.ParseInt(cmp.Or(user, strconv.FormatInt(info.UID, 10)), 10, 64)
		gid, badGroup := strconv.ParseInt(cmp.Or(group, strconv.FormatInt(info.GID, 10)), 10, 64)
		if badUser != nil || badGroup != nil {
			return lacks("the image's user %s", how)
		}
		return c.fs.Chown(name, vfs.Owner{UID: uid, GID: gid})
	})
}
