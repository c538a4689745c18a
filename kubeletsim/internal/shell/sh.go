package shell

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// sh starts a new shell, which inherits only the exported variables.
func sh(c *call) error {
	s := &shell{job: c.job, fs: c.fs, fds: c.fds, depth: c.depth, main: c.main && c.replaces, name: c.calledAs, vars: maps.Clone(c.vars)}
	maps.DeleteFunc(s.vars, func(_ string, v expand.Variable) bool { return !v.Exported })
	if s.bash = c.tool == "bash"; s.bash && s.dry == nil {
		s.began = s.now()
	}
	if s.main {
		s.Signals.clearTraps()
	}
	args, modes, err := s.setOptions(c.args)
	if err != nil {
		return err
	}
	s.guard(c.ctx, func() error {
		switch {
		case strings.Contains(modes, "c") && len(args) == 0:
			return s.fail(c.ctx, errors.New("-c requires an argument"))
		case strings.Contains(modes, "c"):
			if len(args) > 1 {
				s.name, s.params = args[1], args[2:]
			}
			return s.script(c.ctx, args[0])
		case s.needContainer() != nil:
			return errLive
		case len(args) > 0 && !strings.Contains(modes, "s"):
			content, err := s.fs.ReadFile(args[0])
			if err != nil {
				return s.fail(c.ctx, errors.New(describe(err)))
			}
			s.name, s.params = args[0], args[1:]
			return s.script(c.ctx, string(content))
		}
		s.params = args
		return s.readCommands(c.ctx, s.TTY && s.fds[0].pipe == s.Input)
	})
	return exitCode(s.status)
}

// setOptions applies the options of sh and set. It returns the other arguments, and the letters that only sh knows.
func (s *shell) setOptions(args []string) (rest []string, modes string, _ error) {
	options := map[string]*bool{
		"e": &s.errexit, "errexit": &s.errexit, "u": &s.nounset, "nounset": &s.nounset, "x": &s.xtrace, "xtrace": &s.xtrace,
		"f": &s.noglob, "noglob": &s.noglob, "a": &s.allexport, "allexport": &s.allexport, "pipefail": &s.pipefail,
		"E": &s.errtrace, "errtrace": &s.errtrace,
	}
	for len(args) > 0 && len(args[0]) > 0 && strings.ContainsRune("-+", rune(args[0][0])) {
		flags, on := args[0][1:], args[0][0] == '-'
		if args = args[1:]; flags == "" || flags == "-" {
			return args, modes + "-", nil
		} else if flags == "-login" || flags == "-norc" || flags == "-noprofile" {
			continue
		}
		for name := range strings.SplitSeq(flags, "") {
			if name == "o" && len(args) > 0 {
				name, args = args[0], args[1:]
			}
			if option := options[name]; option != nil {
				*option = on
			} else if slices.Contains([]string{"c", "s", "i", "l", "v", "m", "verbose"}, name) {
				modes += name[:1]
			} else {
				return nil, "", lacks("the shell option %s", name)
			}
		}
	}
	return args, modes, nil
}

// readLine reads one byte at a time, so that it leaves the rest of the input to the next reader.
func readLine(in io.Reader) (line string, _ error) {
	var (
		text []byte
		one  [1]byte
	)
	if c, ok := in.(counted); ok {
		// A line is one step.
		if err := c.job.step(c.ctx); err != nil {
			return "", err
		} else if c.pipe != nil {
			in = c.pipe.For(c.ctx)
		} else if c.reader != nil {
			in = c.reader
		}
	}
	for len(text) < maxValueBytes {
		if _, err := io.ReadFull(in, one[:]); err != nil {
			return string(text), err
		} else if one[0] == '\n' {
			break
		}
		text = append(text, one[0])
	}
	return string(text), nil
}

// readCommands runs what comes from standard input. An interactive shell prompts, and outlasts errors and Ctrl-C.
func (s *shell) readCommands(ctx context.Context, interactive bool) error {
	for pending, ended := "", false; !ended; {
		line, interrupt := context.WithCancel(ctx)
		if interactive {
			s.Signals.onInterrupt(interrupt)
			_, _ = io.WriteString(s.writer(ctx, 2), s.prompt(pending != ""))
		}
		text, err := readLine(s.reader(line, 0))
		pending, ended = pending+text+"\n", err != nil && line.Err() == nil
		parser := syntax.NewParser()
		if _, incomplete := parser.Parse(strings.NewReader(pending), ""); err == nil && len(pending) < maxScriptBytes && (syntax.IsIncomplete(incomplete) || strings.HasSuffix(text, `\`)) {
			interrupt()
			continue
		}
		s.exiting = false
		err, pending = s.script(line, pending), ""
		interrupted := line.Err() != nil
		if interrupt(); ctx.Err() != nil || err != nil && (!interactive || s.exiting) {
			return cmp.Or(context.Cause(ctx), err)
		} else if interrupted {
			s.status = codeInterrupted
		}
	}
	return nil
}

func (s *shell) prompt(continued bool) string {
	switch {
	case continued:
		return "> "
	case s.fs.User.UID == 0:
		return s.fs.Dir + " # "
	}
	return s.fs.Dir + " $ "
}
