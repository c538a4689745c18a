package shell

import (
	"cmp"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
)

var basicOperators = strings.NewReplacer(
	`\\`, `\\`, `\(`, "(", `\)`, ")", `\|`, "|", `\+`, "+", `\?`, "?", `\{`, "{", `\}`, "}",
	"(", `\(`, ")", `\)`, "|", `\|`, "+", `\+`, "?", `\?`, "{", `\{`, "}", `\}`)

// compileRegexp takes a POSIX regular expression, basic or extended.
func compileRegexp(expression string, extended, ignoreCase bool) (*regexp.Regexp, error) {
	translated := strings.NewReplacer(`\<`, `\b`, `\>`, `\b`).Replace(expression)
	if !extended {
		translated = basicOperators.Replace(translated)
	}
	if ignoreCase {
		translated = "(?i)" + translated
	}
	compiled, err := regexp.Compile(translated)
	if err != nil {
		return nil, lacks("support for the regular expression %s", expression)
	}
	return compiled, nil
}

func (c *call) grepPattern(given given) (*regexp.Regexp, error) {
	alternatives := given['e']
	if alternatives == nil {
		if err := c.need(1); err != nil {
			return nil, err
		}
		alternatives, c.args = strings.Split(c.args[0], "\n"), c.args[1:]
	}
	for i, alternative := range alternatives {
		if given.has('F') || c.tool == "fgrep" {
			alternative = regexp.QuoteMeta(alternative)
		} else if !given.has('E') && c.tool != "egrep" {
			alternative = basicOperators.Replace(alternative)
		}
		switch alternatives[i] = "(?:" + alternative + ")"; {
		case given.has('x'):
			alternatives[i] = "^" + alternatives[i] + "$"
		case given.has('w'):
			alternatives[i] = `\b` + alternatives[i] + `\b`
		}
	}
	return compileRegexp(strings.Join(alternatives, "|"), true, given.has('i'))
}

func grep(c *call) error {
	given, err := c.options("EFe:ivqcnolxwshHm:", "quiet=q", "count=c", "invert-match=v", "ignore-case=i", "extended-regexp=E", "fixed-strings=F")
	if err != nil {
		return err
	}
	wanted, err := c.grepPattern(given)
	if err != nil {
		return err
	}
	if given.has('s') {
		c.err = io.Discard
	}
	limit, _ := strconv.Atoi(given.value('m'))
	silent, found := given.has('q') || given.has('l') || given.has('c'), false
	err = c.inputs(func(name string, in io.Reader) error {
		prefix, number, count := "", 0, 0
		if given.has('H') || len(c.args) > 1 && !given.has('h') {
			prefix = name + ":"
		}
		err := eachLine(in, func(line string) (err error) {
			if number++; wanted.MatchString(line) == given.has('v') {
				return nil
			}
			shown, start := []string{line}, prefix
			if given.has('o') {
				shown = wanted.FindAllString(line, -1)
			}
			if given.has('n') {
				start += strconv.Itoa(number) + ":"
			}
			for _, text := range shown {
				if !silent {
					err = cmp.Or(err, c.printf("%s%s\n", start, text))
				}
			}
			if count++; count == limit || given.has('q') {
				return cmp.Or(err, errEnough)
			}
			return err
		})
		switch found = found || count > 0; {
		case err != nil || given.has('q'):
		case given.has('l') && count > 0:
			err = c.printf("%s\n", name)
		case given.has('c'):
			err = c.printf("%s%d\n", prefix, count)
		}
		return err
	})
	if c.failed && (!found || !given.has('q')) {
		return exitCode(codeUsage)
	}
	c.failed = false
	return cmp.Or[error](err, exitCode(failureIf(!found)))
}

// edit is one command of sed: s, d or p, with an optional line number or pattern before it.
type edit struct {
	line            int
	address, search *regexp.Regexp
	verb            byte
	with, flags     string
}

var (
	editStart     = regexp.MustCompile(`^[\s;]*(?:(\d+)|/((?:[^/\\]|\\.)*)/)?\s*([sdp])`)
	editFlags     = regexp.MustCompile(`^[gpI]*`)
	backReference = regexp.MustCompile(`\\.|[&$]`)
)

// delimited takes a part of an s command, up to its unescaped delimiter.
func delimited(text string, delimiter byte) (part, rest string, ok bool) {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case delimiter:
			return strings.ReplaceAll(text[:i], `\`+string(delimiter), regexp.QuoteMeta(string(delimiter))), text[i+1:], true
		case '\\':
			i++
		}
	}
	return "", "", false
}

func parseEdits(script string, extended bool) (edits []edit, err error) {
	for rest := script; strings.Trim(rest, " \t\n;") != ""; {
		start := editStart.FindStringSubmatch(rest)
		if start == nil || start[3] == "s" && rest == start[0] {
			return nil, lacks("support for the sed script %s", script)
		}
		e := edit{verb: start[3][0]}
		e.line, _ = strconv.Atoi(start[1])
		if e.address, err = compileRegexp(start[2], extended, false); err != nil {
			return nil, err
		}
		if rest = rest[len(start[0]):]; e.verb == 's' {
			search, after, hasSearch := delimited(rest[1:], rest[0])
			with, after, hasWith := delimited(after, rest[0])
			e.flags = editFlags.FindString(after)
			if e.search, err = compileRegexp(search, extended, strings.Contains(e.flags, "I")); err != nil || !hasSearch || !hasWith {
				return nil, cmp.Or(err, errors.New("unterminated s command"))
			}
			rest, e.with = after[len(e.flags):], backReference.ReplaceAllStringFunc(with, func(match string) string {
				if last := match[len(match)-1]; last >= '0' && last <= '9' {
					return "${" + match[1:] + "}"
				}
				return cmp.Or(map[string]string{"&": "${0}", "$": "$$", `\$`: "$$", `\n`: "\n", `\t`: "\t"}[match], match[len(match)-1:])
			})
		}
		edits = append(edits, e)
	}
	return edits, nil
}

// apply returns the line after the edit, and whether the edit prints it.
func (e edit) apply(number int, line string) (_ string, prints, deletes bool) {
	if e.line != 0 && e.line != number || !e.address.MatchString(line) {
		return line, false, false
	} else if e.verb != 's' {
		return line, e.verb == 'p', e.verb == 'd'
	}
	limit := 1
	if strings.Contains(e.flags, "g") {
		limit = -1
	}
	var edited []byte
	matches, done := e.search.FindAllStringSubmatchIndex(line, limit), 0
	for _, match := range matches {
		if len(edited) < maxValueBytes {
			edited, done = e.search.ExpandString(append(edited, line[done:match[0]]...), e.with, line, match), match[1]
		}
	}
	return string(edited) + line[done:], matches != nil && strings.Contains(e.flags, "p"), false
}

func sed(c *call) error {
	given, err := c.options("nEre:i")
	if err != nil || !given.has('e') && c.need(1) != nil {
		return cmp.Or(err, c.need(1))
	} else if !given.has('e') {
		given['e'], c.args = c.args[:1], c.args[1:]
	}
	edits, err := parseEdits(strings.Join(given['e'], "\n"), given.has('E') || given.has('r'))
	if err != nil {
		return err
	}
	return c.inputs(func(name string, in io.Reader) error {
		out, edited, number := c.out, &captured{}, 0
		if given.has('i') {
			out = edited
		}
		err := eachWholeLine(in, func(whole string) (err error) {
			number++
			line, ended := strings.CutSuffix(whole, "\n")
			var output string
			for _, e := range edits {
				var prints, deletes bool
				if line, prints, deletes = e.apply(number, line); deletes {
					_, err = io.WriteString(out, output)
					return err
				} else if prints {
					output += line + "\n"
				}
			}
			if !given.has('n') {
				output += line + "\n"
			}
			if !ended {
				output = strings.TrimSuffix(output, "\n")
			}
			_, err = io.WriteString(out, output)
			return err
		})
		if err == nil && given.has('i') {
			err = c.fs.WriteFile(name, edited.data, 0o644)
		}
		return err
	})
}

var printFields = regexp.MustCompile(`^\s*(?:/([^/]*)/)?\s*\{\s*print\s*((?:\$(?:\d+|NF)\s*,\s*)*\$(?:\d+|NF))\s*;?\s*\}\s*$`)

// awk knows only programs of the form /PATTERN/ {print $1, $NF}.
func awk(c *call) error {
	given, err := c.leadingOptions("F:")
	if err = cmp.Or(err, c.need(1)); err != nil {
		return err
	}
	program := printFields.FindStringSubmatch(c.args[0])
	if program == nil || len(given.value('F')) > 1 {
		return lacks("support for the awk program %s", c.args[0])
	}
	wanted, err := compileRegexp(program[1], true, false)
	if c.args = c.args[1:]; err != nil {
		return err
	}
	return c.lines(func(line string) error {
		fields := strings.Fields(line)
		if !wanted.MatchString(line) {
			return nil
		} else if given.has('F') {
			fields = strings.Split(line, given.value('F'))
		}
		fields = append([]string{line}, fields...)
		var shown []string
		for reference := range strings.SplitSeq(program[2], ",") {
			index, isLast := strconv.Atoi(strings.Trim(reference, "$ \t"))
			if isLast != nil {
				index = len(fields) - 1
			}
			shown = append(shown, strings.Join(fields[min(index, len(fields)):min(index+1, len(fields))], ""))
		}
		return c.printf("%s\n", strings.Join(shown, " "))
	})
}
