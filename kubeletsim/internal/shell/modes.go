package shell

import (
	"cmp"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"

	"github.com/minicp-dev/minicp/kubeletsim/internal/vfs"
)

// defaultUmask is the one that a container runtime starts a process with.
const defaultUmask = 0o022

// withoutUmask is for tools that preserve permissions.
func withoutUmask(files vfs.FS) vfs.FS {
	files.Umask = 0
	return files
}

func umask(c *call) error {
	given, err := c.options("S")
	allowed := fs.ModePerm &^ c.fs.Umask
	switch {
	case err != nil:
		return err
	case len(c.args) == 0 && given.has('S'):
		text := allowed.String() // such as -rwxr-x---
		return c.printf("%s\n", strings.ReplaceAll(fmt.Sprintf("u=%s,g=%s,o=%s", text[1:4], text[4:7], text[7:]), "-", ""))
	case len(c.args) == 0:
		return c.printf("%04o\n", uint32(c.fs.Umask))
	}
	if number, err := strconv.ParseUint(c.args[0], 8, 12); err == nil {
		allowed = ^fs.FileMode(number)
	} else if strings.ContainsAny(c.args[0], "0123456789") {
		return fmt.Errorf("Illegal number: %s", c.args[0])
	} else if allowed, err = applySymbolicMode(allowed, c.args[0], 0); err != nil {
		return err
	}
	c.fs.Umask = fs.ModePerm &^ allowed
	c.dry.changed()
	return nil
}

func chmod(c *call) error { return c.alter(c.changeMode) }

func (c *call) changeMode(name, how string) error {
	if number, err := strconv.ParseUint(how, 8, 12); err == nil {
		mode := fs.FileMode(number).Perm()
		for bit, special := range specialBits {
			if fs.FileMode(number)&bit != 0 {
				mode |= special
			}
		}
		return c.fs.Chmod(name, mode)
	}
	info, err := c.fs.Stat(name)
	mode, unknown := applySymbolicMode(info.Mode(), how, c.fs.Umask)
	if err = cmp.Or(unknown, err); err != nil {
		return err
	}
	return c.fs.Chmod(name, mode)
}

var symbolicMode = regexp.MustCompile(`^([ugoa]*)([-+=])([rwx]*)$`)

// applySymbolicMode applies clauses such as u+x,go-w. The umask limits a clause that names no users, such as +w.
func applySymbolicMode(mode fs.FileMode, how string, umask fs.FileMode) (fs.FileMode, error) {
	for clause := range strings.SplitSeq(how, ",") {
		parts := symbolicMode.FindStringSubmatch(clause)
		if parts == nil {
			return 0, lacks("the mode %s", how)
		}
		var who, what fs.FileMode
		for _, letter := range cmp.Or(parts[1], "a") {
			who |= map[rune]fs.FileMode{'u': 0o700, 'g': 0o070, 'o': 0o007, 'a': 0o777}[letter]
		}
		for _, letter := range parts[3] {
			what |= map[rune]fs.FileMode{'r': 0o444, 'w': 0o222, 'x': 0o111}[letter]
		}
		if parts[1] == "" {
			what &^= umask
		}
		mode = map[string]fs.FileMode{"+": mode | who&what, "-": mode &^ (who & what), "=": mode&^who | who&what}[parts[2]]
	}
	return mode, nil
}
