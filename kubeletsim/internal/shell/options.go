package shell

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// given are the values of the options that a tool was called with. A flag has the empty value.
type given map[byte][]string

func (g given) has(letter byte) bool { return g[letter] != nil }

func (g given) value(letter byte) string {
	if values := g[letter]; values != nil {
		return values[len(values)-1]
	}
	return ""
}

// options takes the options out of c.args. In letters, a colon follows one that has a value, as with getopt. Each of
// long is NAME=LETTER. An option that is not listed is a Lack, since the real tool may know it.
func (c *call) options(letters string, long ...string) (given, error) {
	return c.parseOptions(letters, long, true)
}

// leadingOptions is options for a tool that runs a command: it stops at the first other argument.
func (c *call) leadingOptions(letters string, long ...string) (given, error) {
	return c.parseOptions(letters, long, false)
}

func (c *call) parseOptions(letters string, long []string, anywhere bool) (given, error) {
	found, args := given{}, c.args
	for c.args = nil; len(args) > 0; {
		arg := args[0]
		switch args = args[1:]; {
		case arg == "--":
			c.args = append(c.args, args...)
			return found, nil
		case len(arg) < 2 || arg[0] != '-':
			if c.args = append(c.args, arg); !anywhere {
				c.args = append(c.args, args...)
				return found, nil
			}
			continue
		}
		cluster := arg[1:]
		if arg[1] == '-' {
			name, value, hasValue := strings.Cut(arg[2:], "=")
			i := slices.IndexFunc(long, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
			if i < 0 {
				return nil, lacks("%s --%s", c.tool, name)
			} else if cluster = long[i][len(name)+1:]; hasValue {
				args = slices.Insert(slices.Clone(args), 0, value)
			}
		}
		for cluster != "" {
			letter, value := cluster[0], ""
			switch cluster = cluster[1:]; {
			case letter == ':' || strings.IndexByte(letters, letter) < 0:
				return nil, lacks("%s -%c", c.tool, letter)
			case !strings.Contains(letters, string(letter)+":"):
			case cluster != "":
				value, cluster = cluster, ""
			case len(args) == 0:
				return nil, fmt.Errorf("option requires an argument: %s", arg)
			default:
				value, args = args[0], args[1:]
			}
			found[letter] = append(found[letter], value)
		}
	}
	return found, nil
}

// need fails unless the tool has at least so many arguments.
func (c *call) need(count int) error {
	if len(c.args) < count {
		return errors.New("missing operand")
	}
	return nil
}

// inputs calls visit for each file that the arguments name, or else for standard input. It reports their errors.
func (c *call) inputs(visit func(name string, in io.Reader) error) error {
	if len(c.args) == 0 {
		return visit("-", c.in)
	}
	for _, name := range c.args {
		opened, done, err := c.fds[0], func() {}, error(nil)
		if name != "-" {
			opened, done, err = c.open(c.ctx, name, os.O_RDONLY)
		}
		if err == nil {
			err = visit(name, counted{opened, c.job, c.ctx})
			done()
		}
		if _, ofFile := errors.AsType[*fs.PathError](err); err != nil && !ofFile {
			return err
		}
		c.report(err)
	}
	return nil
}

// errEnough ends eachLine without a failure.
var errEnough = errors.New("enough")

// eachLine calls visit for each line, without its newline.
func eachLine(in io.Reader, visit func(line string) error) error {
	return eachWholeLine(in, func(line string) error { return visit(strings.TrimSuffix(line, "\n")) })
}

// eachWholeLine calls visit for each line with its newline, which the last may lack.
func eachWholeLine(in io.Reader, visit func(line string) error) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxValueBytes)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if line, _, found := bytes.Cut(data, []byte("\n")); found || atEOF && len(data) > 0 {
			size := min(len(line)+1, len(data))
			return size, data[:size], nil
		}
		return 0, nil, nil
	})
	for lines.Scan() {
		if err := visit(lines.Text()); errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return lines.Err()
}

// lines is eachLine over all inputs.
func (c *call) lines(visit func(line string) error) error {
	return c.inputs(func(_ string, in io.Reader) error { return eachLine(in, visit) })
}

func readAll(in io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(in, maxInputBytes+1))
	if len(data) > maxInputBytes {
		return nil, fmt.Errorf("out of memory: the input has more than %d MiB", maxInputBytes>>20)
	}
	return data, err
}

// allInput is the content of all inputs, one after the other.
func (c *call) allInput() (string, error) {
	var all []byte
	err := c.inputs(func(_ string, in io.Reader) (err error) {
		all, err = readAll(io.MultiReader(bytes.NewReader(all), in))
		return err
	})
	return string(all), err
}
