package shell

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/expand"

	"github.com/minicp-dev/minicp/internal/delay"
)

func sleep(c *call) error {
	var total time.Duration
	for _, arg := range c.args {
		d, err := parseSeconds(arg)
		if err != nil {
			return err
		}
		total = min(total+d, delay.Max+time.Hour)
	}
	if err := c.need(1); err != nil {
		return err
	}
	return c.sleep(c.ctx, total)
}

// dateLayouts are date's conversions as Go layouts.
var dateLayouts = map[byte]string{
	'Y': "2006", 'y': "06", 'm': "01", 'd': "02", 'e': "_2", 'j': "002", 'H': "15", 'I': "03", 'M': "04", 'S': "05", 'p': "PM", 'Z': "MST", 'z': "-0700",
	'a': "Mon", 'A': "Monday", 'b': "Jan", 'B': "January", 'F': time.DateOnly, 'T': time.TimeOnly, 'D': "01/02/06", 'R': "15:04",
}

func date(c *call) error {
	now, format := c.now().UTC(), "%a %b %e %T %Z %Y"
	for _, arg := range c.args {
		switch {
		case arg == "-u" || arg == "--utc":
		case arg == "-Iseconds" || arg == "--iso-8601=seconds":
			format = "%FT%T+00:00"
		case strings.HasPrefix(arg, "+"):
			format = arg[1:]
		default:
			return lacks("date %s", arg)
		}
	}
	output, err := convert(format, func(letter byte) (string, bool) {
		if layout, known := dateLayouts[letter]; known {
			return now.Format(layout), true
		}
		value, known := map[byte]string{'s': strconv.FormatInt(now.Unix(), 10), 'N': fmt.Sprintf("%09d", now.Nanosecond()), 'n': "\n"}[letter]
		return value, known
	})
	if err != nil {
		return err
	}
	return c.printf("%s\n", output)
}

var conversion = regexp.MustCompile(`%.`)

// convert fills in the conversions, such as %Y, of a format.
func convert(format string, valueOf func(letter byte) (string, bool)) (output string, err error) {
	output = conversion.ReplaceAllStringFunc(format, func(match string) string {
		value, known := valueOf(match[1])
		if match == "%%" {
			return "%"
		} else if !known {
			err = lacks("the format %s", match)
		}
		return value
	})
	return output, err
}

func env(c *call) error {
	given, err := c.leadingOptions("iu:")
	if err != nil {
		return err
	}
	sub := c.subshell()
	maps.DeleteFunc(sub.vars, func(name string, _ expand.Variable) bool { return given.has('i') || slices.Contains(given['u'], name) })
	for ; len(c.args) > 0 && strings.Contains(c.args[0], "="); c.args = c.args[1:] {
		name, value, _ := strings.Cut(c.args[0], "=")
		c.report(sub.Set(name, expand.Variable{Set: true, Exported: true, Kind: expand.String, Str: value}))
	}
	if len(c.args) == 0 {
		c.args = []string{"printenv"}
	}
	return c.run(c.ctx, sub, c.args)
}

func printenv(c *call) error {
	if len(c.args) == 0 {
		for _, entry := range c.environment() {
			c.report(c.printf("%s\n", entry))
		}
	}
	for _, name := range c.args {
		if v := c.vars[name]; v.Exported && v.Set {
			c.report(c.printf("%s\n", v.Str))
		} else {
			c.failed = true
		}
	}
	return nil
}

// nameOf is a user's or group's name. The image's own are not known.
func nameOf(id int64) string {
	return cmp.Or(map[int64]string{0: "root", 65534: "nobody"}[id], strconv.FormatInt(id, 10))
}

func id(c *call) error {
	given, err := c.options("ugGn")
	if err != nil || len(c.args) > 0 {
		return cmp.Or[error](err, lacks("the image's users"))
	}
	brief := c.tool == "whoami" || len(given) > 0
	show := func(ids ...int64) (texts []string) {
		for _, id := range ids {
			text := strconv.FormatInt(id, 10)
			if given.has('n') || c.tool == "whoami" {
				text = nameOf(id)
			} else if !brief && text != nameOf(id) {
				text += "(" + nameOf(id) + ")"
			}
			texts = append(texts, text)
		}
		return texts
	}
	switch user := c.fs.User; {
	case given.has('G'):
		return c.printf("%s\n", strings.Join(show(c.fs.Groups...), " "))
	case given.has('g'):
		return c.printf("%s\n", show(user.GID)[0])
	case brief:
		return c.printf("%s\n", show(user.UID)[0])
	default:
		return c.printf("uid=%s gid=%s groups=%s\n", show(user.UID)[0], show(user.GID)[0], strings.Join(show(c.fs.Groups...), ","))
	}
}

func hostname(c *call) error {
	given, err := c.options("sfid", "short=s", "fqdn=f", "ip-address=i", "domain=d")
	name := c.Net.Hostname()
	switch {
	case err != nil:
		return err
	case given.has('s'):
		name, _, _ = strings.Cut(name, ".")
	case given.has('f'):
		name = c.Net.FQDN()
	case given.has('d'):
		_, name, _ = strings.Cut(c.Net.FQDN(), ".")
	case given.has('i'):
		name = c.Net.Address().String()
	}
	return c.printf("%s\n", name)
}

func uname(c *call) error {
	given, err := c.options("sn")
	if given.has('n') {
		return c.printf("%s\n", c.Net.Hostname())
	}
	return cmp.Or(err, c.printf("Linux\n"))
}

func pwd(c *call) error { return c.printf("%s\n", c.fs.Dir) }

func timeout(c *call) error {
	if _, err := c.leadingOptions("s:k:"); err != nil || c.need(2) != nil {
		return cmp.Or(err, c.need(2))
	}
	limit, err := parseSeconds(c.args[0])
	if err != nil {
		return err
	}
	ctx, cancel := c.WithTimeout(c.ctx, limit)
	defer cancel()
	if err = c.run(ctx, c.subshell(), c.args[1:]); ctx.Err() != nil {
		return exitCode(124)
	}
	return err
}

func nohup(c *call) error {
	if err := c.need(1); err != nil {
		return err
	}
	return c.run(c.ctx, c.subshell(), c.args)
}

var (
	xargsQuote = regexp.MustCompile(`"([^"\n]*)"|'([^'\n]*)'|\\(.)`)
	xargsItem  = regexp.MustCompile(`(?:` + xargsQuote.String() + `|\S)+`)
)

// codeCommandFailed is the exit code of xargs if one of its commands fails.
const codeCommandFailed = 123

func xargs(c *call) error {
	given, err := c.leadingOptions("rn:I:")
	if err != nil {
		return err
	}
	input, err := readAll(c.in)
	if len(c.args) == 0 {
		c.args = []string{"echo"}
	}
	run := func(args []string) {
		sub := c.subshell()
		sub.fds[0], c.replaces = stream{}, false
		c.failed = !errors.Is(c.run(c.ctx, sub, args), exitCode(0)) || c.failed
	}
	items := xargsItem.FindAllString(string(input), -1)
	for i, item := range items {
		items[i] = xargsQuote.ReplaceAllString(item, "$1$2$3")
	}
	size, _ := strconv.Atoi(given.value('n'))
	switch {
	case err != nil:
	case given.has('I'):
		for line := range strings.Lines(string(input)) {
			args := slices.Clone(c.args)
			for i := range args {
				args[i] = strings.ReplaceAll(args[i], given.value('I'), strings.TrimSpace(line))
			}
			run(args)
		}
	case size > 0:
		for batch := range slices.Chunk(items, size) {
			run(slices.Concat(c.args, batch))
		}
	case len(items) > 0 || !given.has('r'):
		run(slices.Concat(c.args, items))
	}
	if err == nil && c.failed {
		return exitCode(codeCommandFailed)
	}
	return err
}

// sysctl reads the values that the pod sets. There is no kernel to write to.
func sysctl(c *call) error {
	given, err := c.options("n")
	if err != nil {
		return err
	}
	for _, name := range c.args {
		if strings.Contains(name, "=") {
			return lacks("a kernel to set %s in", name)
		}
		value, err := c.fs.ReadFile(SysctlPath(name))
		if !given.has('n') {
			value = append([]byte(strings.ReplaceAll(name, "/", ".")+" = "), value...)
		}
		if c.report(err); err == nil {
			c.report(c.printf("%s", value))
		}
	}
	return nil
}

// SysctlPath is the file of a kernel parameter.
func SysctlPath(name string) string {
	if !strings.Contains(name, "/") {
		name = strings.ReplaceAll(name, ".", "/")
	}
	return "/proc/sys/" + name
}

func seq(c *call) error {
	var numbers []int
	for _, arg := range c.args {
		n, err := strconv.Atoi(arg)
		if err != nil || len(c.args) > 3 {
			return lacks("seq %s", arg)
		}
		numbers = append(numbers, n)
	}
	if err := c.need(1); err != nil {
		return err
	}
	first, step, last := 1, 1, numbers[len(numbers)-1]
	if len(numbers) > 1 {
		first = numbers[0]
	}
	if len(numbers) > 2 {
		step = numbers[1]
	}
	out := bufio.NewWriter(c.out)
	for n := first; step > 0 && n <= last || step < 0 && n >= last; n += step {
		if _, err := fmt.Fprintln(out, n); err != nil {
			return err
		}
	}
	return out.Flush()
}

func yes(c *call) (err error) {
	for err == nil {
		err = c.printf("%s\n", cmp.Or(strings.Join(c.args, " "), "y"))
	}
	return err
}

func basename(c *call) error {
	if err := c.need(1); err != nil {
		return err
	}
	return c.printf("%s\n", strings.TrimSuffix(path.Base(c.args[0]), strings.Join(c.args[1:], "")))
}

func dirname(c *call) error {
	if err := c.need(1); err != nil {
		return err
	}
	return c.printf("%s\n", path.Dir(path.Clean(c.args[0])))
}
