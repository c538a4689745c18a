package shell

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"sync"

	"k8s.io/utils/ptr"
	"mvdan.cc/sh/v3/expand"

	"github.com/minicp-dev/minicp/internal/stopsignal"
)

var builtinTable, toolTable struct {
	once   sync.Once
	byName map[string]tool
}

func succeed(*call) error { return nil }

// builtins are the commands that change their shell.
func builtins() map[string]tool {
	builtinTable.once.Do(func() {
		builtinTable.byName = map[string]tool{
			":": succeed, "hash": succeed, "ulimit": succeed, "umask": umask, "true": succeed, "false": fail, "echo": echo, "printf": printf, "test": test, "[": test,
			"exit": exit, "return": exit, "break": leave, "continue": leave, "cd": cd, "set": set, "unset": unset, "shift": shift, "read": read,
			"eval": eval, "source": source, ".": source, "exec": replace, "command": command, "type": which, "trap": trap, "wait": wait, "kill": kill,
		}
	})
	return builtinTable.byName
}

func tools() map[string]tool {
	toolTable.once.Do(func() {
		toolTable.byName = map[string]tool{
			"sh": sh, "ash": sh, "bash": sh, "dash": sh, "true": succeed, "false": fail, "echo": echo, "printf": printf, "test": test, "[": test, "sync": succeed,
			"sleep": sleep, "date": date, "env": env, "printenv": printenv, "id": id, "whoami": id, "hostname": hostname, "uname": uname, "pwd": pwd,
			"which": which, "timeout": timeout, "nohup": nohup, "xargs": xargs, "sysctl": sysctl, "seq": seq, "yes": yes, "expr": expr,
			"basename": basename, "dirname": dirname,
			"cat": cat, "head": head, "tail": tail, "tee": tee, "wc": wc, "sort": sortLines, "uniq": uniq, "cut": cut, "tr": tr,
			"grep": grep, "egrep": grep, "fgrep": grep, "sed": sed, "awk": awk, "base64": encodeBase64, "hexdump": hexdump, "md5sum": checksum, "sha256sum": checksum,
			"ls": ls, "stat": stat, "find": find, "readlink": readlink, "realpath": readlink, "mount": mount,
			"touch": touch, "mkdir": mkdir, "mktemp": mktemp, "rm": rm, "rmdir": rmdir, "cp": cp, "mv": mv, "ln": ln, "chmod": chmod, "chown": chown, "tar": runTar,
			"curl": curl, "wget": wget, "nc": nc, "nslookup": nslookup, "dig": dig, "getent": getent,
		}
	})
	return toolTable.byName
}

func fail(*call) error { return exitCode(1) }

// count reads the optional number of exit, return, break and shift.
func (c *call) count(usual int) (int, error) {
	if len(c.args) == 0 {
		return usual, nil
	}
	n, err := strconv.Atoi(c.args[0])
	if err != nil {
		return 0, c.fail(c.ctx, fmt.Errorf("%s: Illegal number: %s", c.tool, c.args[0]))
	}
	return n, nil
}

func exit(c *call) error {
	code, err := c.count(c.status)
	if err != nil {
		return err
	}
	if c.status = code & 0xff; c.tool == "return" && (len(c.locals) > 0 || c.sourcing > 0) {
		return leaveCall{}
	}
	c.exiting = true
	return exitShell{}
}

// leave is break and continue. Outside a loop they do nothing.
func leave(c *call) error {
	levels, err := c.count(1)
	switch {
	case err != nil || c.loops == 0:
		return err
	case levels < 1 && c.bash:
		c.report(fmt.Errorf("%d: loop count out of range", levels))
		c.status = 1
		return leaveLoop{levels: c.loops}
	case levels < 1:
		return c.fail(c.ctx, fmt.Errorf("%s: Illegal number: %d", c.tool, levels))
	}
	c.status = 0
	return leaveLoop{min(levels, c.loops), c.tool == "continue"}
}

func cd(c *call) error {
	if err := c.needContainer(); err != nil {
		return err
	}
	dir := cmp.Or(c.vars["HOME"].Str, "/")
	if len(c.args) > 0 {
		dir = c.args[len(c.args)-1]
	}
	if dir == "-" {
		dir = c.vars["OLDPWD"].Str
	}
	if _, err := c.fs.Stat(dir + "/."); err != nil {
		return &fs.PathError{Op: "cd to", Path: dir, Err: errors.Unwrap(err)}
	}
	old := c.fs.Dir
	c.fs.Dir = c.fs.Abs(dir)
	return errors.Join(c.setText("OLDPWD", old), c.setText("PWD", c.fs.Dir))
}

func set(c *call) error {
	if len(c.args) == 0 {
		return printenv(c)
	}
	rest, modes, err := c.setOptions(c.args)
	if len(rest) > 0 || strings.Contains(modes, "-") {
		c.params, c.paramsSet = rest, true
	}
	c.dry.changed()
	return err
}

func unset(c *call) error {
	given, err := c.options("fv")
	for _, name := range c.args {
		if strings.Contains(name, "[") {
			return lacks("sparse arrays")
		} else if given.has('f') {
			delete(c.functions, name)
		} else {
			c.report(c.Set(name, expand.Variable{}))
		}
	}
	return err
}

func shift(c *call) error {
	n, err := c.count(1)
	if err != nil || n < 0 || n > len(c.params) {
		return cmp.Or[error](err, exitCode(1))
	}
	c.params = c.params[n:]
	c.dry.changed()
	return nil
}

func read(c *call) error {
	given, err := c.options("rsp:")
	if err = cmp.Or(err, c.needContainer()); err != nil {
		return err
	}
	_, _ = io.WriteString(c.err, given.value('p'))
	line, ended := readLine(c.in)
	// Without -r, a backslash at the end continues the line.
	for !given.has('r') && ended == nil && len(line) < maxValueBytes && (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 {
		var more string
		more, ended = readLine(c.in)
		line = line[:len(line)-1] + more
	}
	if len(c.args) == 0 {
		c.report(c.setText("REPLY", line))
	}
	fields := append(expand.ReadFields(c.expansion(c.ctx), line, max(len(c.args), 1), given.has('r')), make([]string, len(c.args))...)
	for i, name := range c.args {
		c.report(c.setText(name, fields[i]))
	}
	return exitCode(failureIf(ended != nil))
}

// result passes on what a nested script has ended with.
func (c *call) result(err error) error { return cmp.Or[error](err, exitCode(c.status)) }

func eval(c *call) error { return c.result(c.script(c.ctx, strings.Join(c.args, " "))) }

func source(c *call) error {
	if len(c.args) == 0 || c.needContainer() != nil {
		return errors.New("filename argument required")
	}
	content, err := c.fs.ReadFile(c.args[0])
	if err != nil {
		return c.fail(c.ctx, errors.New(describe(err)))
	}
	// A file with arguments has parameters of its own. As in bash, a set in it still lasts, unless a function sourced it.
	if outer := c.params; len(c.args) > 1 {
		c.params, c.paramsSet = c.args[1:], false
		defer func() {
			if !c.paramsSet || len(c.locals) > 0 {
				c.params = outer
			}
		}()
	}
	c.sourcing++
	defer func() { c.sourcing-- }()
	return c.result(stopReturn(c.script(c.ctx, string(content))))
}

func replace(c *call) error {
	if c.outputs != nil && c.outputs.shell == c.shell {
		c.outputs.keep(c.fds[:])
	}
	if len(c.args) == 0 {
		c.keepRedirects = true
		return nil
	}
	if c.exitTrap, c.exiting = "", true; c.main {
		c.Signals.clearTraps()
	}
	return cmp.Or[error](c.execute(c.ctx, c.args, true), exitShell{})
}

func command(c *call) error {
	given, err := c.leadingOptions("vVp")
	switch {
	case err != nil || len(c.args) == 0:
		return err
	case given.has('v') || given.has('V'):
		return which(c)
	}
	return c.result(c.builtinOrTool(c.ctx, c.args))
}

func which(c *call) error {
	if err := c.needContainer(); err != nil {
		return err
	}
	for _, name := range c.args {
		switch file := c.findFile(name); {
		case file != "":
			c.report(c.printf("%s\n", file))
		case Has(name) || c.Provided(c.ctx, []string{name}, false) != nil:
			c.report(c.printf("/bin/%s\n", path.Base(name)))
		case builtins()[name] != nil || c.functions[name] != nil:
			c.report(c.printf("%s\n", name))
		case c.Assume:
			return missingTool(name)
		default:
			c.failed = true
		}
	}
	return nil
}

// trap acts on EXIT, ERR and the signals that may stop a container. No other is ever sent.
func trap(c *call) error {
	if len(c.args) > 0 && c.args[0] == "--" {
		c.args = c.args[1:]
	}
	if len(c.args) == 0 {
		return nil
	} else if len(c.args) == 1 {
		c.args = []string{"-", c.args[0]}
	}
	action := &c.args[0]
	if *action == "-" {
		action = nil
	}
	for _, name := range c.args[1:] {
		switch strings.TrimPrefix(strings.ToUpper(name), "SIG") {
		case "EXIT", "0":
			c.exitTrap = ptr.Deref(action, "")
		case "ERR":
			c.errTrap = ptr.Deref(action, "")
		default:
			signal := stopsignal.Parse(name)
			if !mayBeTrapped(signal) {
				continue
			}
			if err := c.needContainer(); err != nil {
				return err
			} else if c.main {
				c.Signals.setTrap(signal, action)
			}
		}
	}
	return nil
}

func echo(c *call) (err error) {
	newline, escapes := "\n", false
	for len(c.args) > 0 && len(c.args[0]) > 1 && c.args[0][0] == '-' && strings.Trim(c.args[0][1:], "neE") == "" {
		if strings.Contains(c.args[0], "n") {
			newline = ""
		}
		escapes, c.args = escapes || strings.Contains(c.args[0], "e"), c.args[1:]
	}
	line := strings.Join(c.args, " ")
	if escapes {
		if line, _, err = expand.Format(c.expansion(c.ctx), line, nil); err != nil {
			return err
		}
	}
	return c.printf("%s%s", line, newline)
}

func printf(c *call) error {
	if len(c.args) > 0 && c.args[0] == "--" {
		c.args = c.args[1:]
	}
	if len(c.args) == 0 {
		return errors.New("usage: printf FORMAT [ARGUMENT...]")
	}
	// The format is used again until all arguments are.
	for args := append([]string{}, c.args[1:]...); ; {
		output, used, err := expand.Format(c.expansion(c.ctx), c.args[0], args)
		if err != nil || c.args[0] == "-v" {
			return lacks("printf %s", c.args[0])
		} else if err := c.printf("%s", output); err != nil || used == 0 || used >= len(args) {
			return err
		}
		args = args[used:]
	}
}
