package shell

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/minicp-dev/minicp/kubeletsim/internal/vfs"
)

// modeText is a mode as ls prints it.
func modeText(mode fs.FileMode) string {
	text := []byte(mode.Perm().String())
	text[0] = cmp.Or(map[fs.FileMode]byte{fs.ModeDir: 'd', fs.ModeSymlink: 'l', fs.ModeDevice | fs.ModeCharDevice: 'c'}[mode.Type()], '-')
	if mode&fs.ModeSetgid != 0 {
		text[6] = 's'
	}
	if mode&fs.ModeSticky != 0 {
		text[9] = 't'
	}
	return string(text)
}

// specialBits pairs the bits of an octal mode with Go's.
var specialBits = map[fs.FileMode]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky}

func octal(mode fs.FileMode) (bits fs.FileMode) {
	for bit, special := range specialBits {
		if mode&special != 0 {
			bits |= bit
		}
	}
	return bits | mode.Perm()
}

type listing struct {
	*call
	given
}

func ls(c *call) error {
	given, err := c.options("1aAldRhnLtrF", "all=a", "color=1")
	if err != nil {
		return err
	} else if len(c.args) == 0 {
		c.args = []string{"."}
	}
	l := listing{c, given}
	for _, name := range c.args {
		info, err := l.stat(name, !l.has('l') && !l.has('d'))
		switch {
		case err != nil:
			c.report(err)
		case info.IsDir() && !l.has('d'):
			c.report(l.directory(name, len(c.args) > 1 || l.has('R')))
		default:
			c.report(l.entry(name, name, info))
		}
	}
	return nil
}

func (l listing) stat(name string, follow bool) (vfs.Info, error) {
	if follow || l.has('L') || strings.HasSuffix(name, "/") {
		return l.fs.Stat(name)
	}
	return l.fs.Lstat(name)
}

func (l listing) directory(dir string, titled bool) error {
	entries, err := l.fs.ReadDir(dir)
	if titled {
		err = cmp.Or(err, l.printf("%s:\n", dir))
	}
	var names, below []string
	if l.has('a') {
		names = []string{".", ".."}
	}
	for _, entry := range entries {
		if l.has('a') || l.has('A') || !strings.HasPrefix(entry.Name(), ".") {
			if names = append(names, entry.Name()); entry.IsDir() && l.has('R') {
				below = append(below, path.Join(dir, entry.Name()))
			}
		}
	}
	infos := map[string]vfs.Info{}
	for _, name := range names {
		infos[name], _ = l.stat(dir+"/"+name, false) // A broken link is listed without details.
	}
	if l.has('t') {
		slices.SortStableFunc(names, func(a, b string) int { return infos[b].ModTime().Compare(infos[a].ModTime()) })
	}
	if l.has('r') {
		slices.Reverse(names)
	}
	for _, name := range names {
		err = cmp.Or(err, l.entry(dir+"/"+name, name, infos[name]))
	}
	for _, name := range below {
		if err == nil {
			err = cmp.Or(l.printf("\n"), l.directory(name, true))
		}
	}
	return err
}

func (l listing) entry(file, shown string, info vfs.Info) error {
	if l.has('F') && info.IsDir() {
		shown += "/"
	}
	if !l.has('l') && !l.has('n') {
		return l.printf("%s\n", shown)
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		target, _ := l.fs.ReadLink(file)
		shown += " -> " + target
	}
	user, group := nameOf(info.UID), nameOf(info.GID)
	if l.has('n') {
		user, group = strconv.FormatInt(info.UID, 10), strconv.FormatInt(info.GID, 10)
	}
	return l.printf("%s    1 %-8s %-8s %9d %s %s\n", modeText(info.Mode()), user, group, info.Size(), info.ModTime().UTC().Format("Jan _2 15:04"), shown)
}

func stat(c *call) error {
	given, err := c.options("Lfc:", "format=c", "dereference=L", "file-system=f")
	if err = cmp.Or(err, c.need(1)); err != nil {
		return err
	} else if given.has('f') {
		return c.statFileSystem(given.value('c'))
	}
	format := cmp.Or(given.value('c'), "  File: %n\n  Size: %s\t%F\nAccess: (%a/%A)  Uid: (%u/%U)  Gid: (%g/%G)\nModify: %y")
	for _, name := range c.args {
		info, err := listing{c, given}.stat(name, false)
		if c.report(err); err != nil {
			continue
		}
		values := map[byte]any{
			'n': name, 's': info.Size(), 'a': fmt.Sprintf("%o", octal(info.Mode())), 'A': modeText(info.Mode()),
			'u': info.UID, 'U': nameOf(info.UID), 'g': info.GID, 'G': nameOf(info.GID),
			'Y': info.ModTime().Unix(), 'y': info.ModTime().UTC().Format("2006-01-02 15:04:05.000000000 -0700"),
			'F': map[byte]string{'-': "regular file", 'd': "directory", 'l': "symbolic link", 'c': "character special file"}[modeText(info.Mode())[0]],
		}
		output, err := convert(format, func(letter byte) (string, bool) { return fmt.Sprint(values[letter]), values[letter] != nil })
		if err != nil {
			return err
		}
		c.report(c.printf("%s\n", output))
	}
	return nil
}

// statFileSystem knows only the type of a file system.
func (c *call) statFileSystem(format string) error {
	if format != "%T" {
		return lacks("stat -f without -c %%T")
	}
	for _, name := range c.args {
		resolved, err := c.fs.RealPath(name)
		if c.report(err); err != nil {
			continue
		}
		var deepest, kind string
		for _, m := range c.fs.Mounts() {
			if dir := strings.TrimSuffix(m.Path, "/") + "/"; strings.HasPrefix(resolved+"/", dir) && len(dir) > len(deepest) {
				deepest, kind = dir, m.Volume.Type
			}
		}
		c.report(c.printf("%s\n", kind))
	}
	return nil
}

// find knows -name, -type, -mindepth, -maxdepth and -print.
func find(c *call) error {
	var roots []string
	for ; len(c.args) > 0 && !strings.HasPrefix(c.args[0], "-"); c.args = c.args[1:] {
		roots = append(roots, c.args[0])
	}
	tests := map[string]string{"-name": "*", "-type": "fdlc", "-mindepth": "0", "-maxdepth": "4096"}
	for pair := range slices.Chunk(slices.DeleteFunc(slices.Clone(c.args), func(arg string) bool { return arg == "-print" }), 2) {
		if tests[pair[0]] == "" || len(pair) < 2 {
			return lacks("find %s", pair[0])
		}
		tests[pair[0]] = pair[1]
	}
	least, _ := strconv.Atoi(tests["-mindepth"])
	most, _ := strconv.Atoi(tests["-maxdepth"])
	if roots == nil {
		roots = []string{"."}
	}
	for _, root := range roots {
		c.report(c.fs.Walk(root, func(name string, info vfs.Info) (err error) {
			depth := strings.Count(strings.TrimSuffix(name, "/"), "/") - strings.Count(strings.TrimSuffix(root, "/"), "/")
			kind := strings.Replace(modeText(info.Mode())[:1], "-", "f", 1)
			if depth >= least && strings.Contains(tests["-type"], kind) && Match(tests["-name"], path.Base(name)) {
				err = c.printf("%s\n", name)
			}
			if depth >= most {
				return cmp.Or(err, fs.SkipDir)
			}
			return err
		}))
	}
	return nil
}

func readlink(c *call) error {
	given, err := c.options("fe")
	if err = cmp.Or(err, c.need(1)); err != nil {
		return err
	}
	resolve := c.fs.ReadLink
	if len(given) > 0 || c.tool == "realpath" {
		resolve = c.fs.RealPath
	}
	target, err := resolve(c.args[0])
	if err != nil {
		return err
	}
	return c.printf("%s\n", target)
}

func mount(c *call) error {
	if len(c.args) > 0 {
		return lacks("a kernel to mount with")
	}
	for _, m := range c.fs.Mounts() {
		options := append([]string{map[bool]string{true: "ro", false: "rw"}[m.ReadOnly]}, m.Options...)
		c.report(c.printf("%[1]s on %[2]s type %[1]s (%[3]s)\n", m.Volume.Type, m.Path, strings.Join(options, ",")))
	}
	return nil
}
