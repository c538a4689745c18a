package shell

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/minicp-dev/minicp/internal/delay"
)

func cat(c *call) error {
	if _, err := c.options(""); err != nil {
		return err
	}
	return c.inputs(func(_ string, in io.Reader) error {
		_, err := io.Copy(c.out, in)
		return err
	})
}

var bareCount = regexp.MustCompile(`^-\d+$`)

// portion reads the options of head and tail. amount keeps any sign.
func (c *call) portion(letters string) (_ given, amount string, count int, err error) {
	if len(c.args) > 0 && bareCount.MatchString(c.args[0]) {
		c.args = slices.Concat([]string{"-n", c.args[0][1:]}, c.args[1:])
	}
	given, err := c.options("n:c:q"+letters, "lines=n", "bytes=c")
	amount = cmp.Or(given.value('c'), given.value('n'), "10")
	count, notNumber := strconv.Atoi(amount)
	if err == nil && (notNumber != nil || count < 0) {
		err = lacks("%s with the count %s", c.tool, amount)
	}
	return given, amount, count, err
}

func head(c *call) error {
	given, _, count, err := c.portion("")
	if err != nil {
		return err
	}
	return c.titledInputs(given, func(in io.Reader) error {
		if given.has('c') || count == 0 {
			_, err := io.Copy(c.out, io.LimitReader(in, int64(count)))
			return err
		}
		left := count
		return eachWholeLine(in, func(line string) error {
			if left--; left == 0 {
				return cmp.Or(c.printf("%s", line), errEnough)
			}
			return c.printf("%s", line)
		})
	})
}

// titledInputs is inputs for head and tail, which name each file if there are several.
func (c *call) titledInputs(given given, visit func(in io.Reader) error) error {
	gap := ""
	return c.inputs(func(name string, in io.Reader) error {
		if len(c.args) > 1 && !given.has('q') {
			c.report(c.printf("%s==> %s <==\n", gap, name))
			gap = "\n"
		}
		return visit(in)
	})
}

// followEvery is how often tail -f looks at its file.
const followEvery = time.Second

func tail(c *call) error {
	given, amount, count, err := c.portion("fF")
	follows := (given.has('f') || given.has('F')) && len(c.args) > 0
	switch {
	case err != nil:
		return err
	case follows && c.args[0] == "/dev/null":
		return c.sleep(c.ctx, delay.Max+1)
	case follows && len(c.args) > 1:
		return lacks("tail -f with several files")
	case follows && given.has('F'):
		if err := c.awaitFile(c.args[0]); err != nil {
			return err
		}
	}
	return c.titledInputs(given, func(in io.Reader) error {
		data, err := readAll(in)
		size, offsetOf := len(data), func(unit int) int { return unit }
		if !given.has('c') {
			starts := []int{0}
			for line := range bytes.Lines(data) {
				starts = append(starts, starts[len(starts)-1]+len(line))
			}
			size, offsetOf = len(starts)-1, func(line int) int { return starts[line] }
		}
		first := size - count
		if strings.HasPrefix(amount, "+") {
			first = count - 1
		}
		err = cmp.Or(err, c.printf("%s", data[offsetOf(min(max(first, 0), size)):]))
		for follows && err == nil {
			if err = c.sleepLazily(c.ctx, followEvery); err == nil {
				_, err = io.Copy(c.out, in)
			}
		}
		return err
	})
}

// awaitFile says once that a file is missing, and waits for it.
func (c *call) awaitFile(name string) error {
	for told := false; ; told = true {
		_, err := c.fs.Stat(name)
		if !errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if !told {
			c.report(err)
		}
		if err := c.sleepLazily(c.ctx, followEvery); err != nil {
			return err
		}
	}
}

func tee(c *call) error {
	given, err := c.options("a", "append=a")
	if err != nil {
		return err
	}
	flag, writers := os.O_TRUNC, []io.Writer{c.out}
	if given.has('a') {
		flag = os.O_APPEND
	}
	for _, name := range c.args {
		opened, done, err := c.open(c.ctx, name, os.O_WRONLY|os.O_CREATE|flag)
		if c.report(err); err == nil {
			defer done()
			writers = append(writers, counted{opened, c.job, c.ctx})
		}
	}
	_, err = io.Copy(io.MultiWriter(writers...), c.in)
	return err
}

func wc(c *call) error {
	given, err := c.options("lwcm")
	if err != nil {
		return err
	}
	show := func(counts [4]int, name string) error {
		var columns []string
		for i, count := range counts {
			if letter := "lwmc"[i]; given.has(letter) || len(given) == 0 && letter != 'm' {
				columns = append(columns, strconv.Itoa(count))
			}
		}
		if name != "-" {
			columns = append(columns, name)
		}
		return c.printf("%s\n", strings.Join(columns, " "))
	}
	var totals [4]int
	err = c.inputs(func(name string, in io.Reader) error {
		data, err := readAll(in)
		words := 0
		for range bytes.FieldsSeq(data) {
			words++
		}
		counts := [4]int{bytes.Count(data, []byte("\n")), words, utf8.RuneCount(data), len(data)}
		for i, count := range counts {
			totals[i] += count
		}
		return cmp.Or(err, show(counts, name))
	})
	if err == nil && len(c.args) > 1 {
		err = show(totals, "total")
	}
	return err
}

var leadingNumber = regexp.MustCompile(`^\s*-?[0-9.]+`)

func sortLines(c *call) error {
	given, err := c.options("rnu")
	if err != nil {
		return err
	}
	input, err := c.allInput()
	if err != nil || input == "" {
		return err
	}
	number := func(line string) (n float64) {
		if given.has('n') {
			// A line without a number counts as zero.
			n, _ = strconv.ParseFloat(strings.TrimSpace(leadingNumber.FindString(line)), 64)
		}
		return n
	}
	lines := strings.Split(strings.TrimSuffix(input, "\n"), "\n")
	slices.SortFunc(lines, func(a, b string) int { return cmp.Or(cmp.Compare(number(a), number(b)), strings.Compare(a, b)) })
	if given.has('u') {
		lines = slices.Compact(lines)
	}
	if given.has('r') {
		slices.Reverse(lines)
	}
	return c.printf("%s\n", strings.Join(lines, "\n"))
}

func uniq(c *call) error {
	given, err := c.options("c")
	if err != nil {
		return err
	}
	last, count := "", 0
	flush := func() error {
		switch {
		case count == 0:
			return nil
		case given.has('c'):
			return c.printf("%7d %s\n", count, last)
		}
		return c.printf("%s\n", last)
	}
	err = c.lines(func(line string) (err error) {
		if line != last {
			err, count = flush(), 0
		}
		last, count = line, count+1
		return err
	})
	return cmp.Or(err, flush())
}

func cut(c *call) error {
	given, err := c.options("d:f:c:b:")
	if err != nil {
		return err
	}
	var ranges [][2]int
	for item := range strings.SplitSeq(cmp.Or(given.value('f'), given.value('c'), given.value('b')), ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = cmp.Or(from, "none")
		}
		low, badLow := strconv.Atoi(cmp.Or(from, "1"))
		high, badHigh := strconv.Atoi(cmp.Or(to, strconv.Itoa(math.MaxInt32)))
		if badLow != nil || badHigh != nil {
			return errors.New("expected a list of bytes, characters, or fields")
		}
		ranges = append(ranges, [2]int{low, high})
	}
	separator := ""
	if given.has('f') {
		separator = cmp.Or(given.value('d'), "\t")
	}
	return c.lines(func(line string) error {
		var kept []string
		for i, field := range strings.Split(line, separator) {
			if !strings.Contains(line, separator) || slices.ContainsFunc(ranges, func(r [2]int) bool { return r[0] <= i+1 && i+1 <= r[1] }) {
				kept = append(kept, field)
			}
		}
		return c.printf("%s\n", strings.Join(kept, separator))
	})
}

var characterClasses = strings.NewReplacer(
	"[:upper:]", "A-Z", "[:lower:]", "a-z", "[:digit:]", "0-9", "[:alpha:]", "A-Za-z", "[:alnum:]", "0-9A-Za-z", "[:space:]", "\t\n\v\f\r ",
	"[:blank:]", "\t ", "[:punct:]", "!-/:-@[-`{-~", "[:xdigit:]", "0-9A-Fa-f", "[:print:]", " -~", "[:graph:]", "!-~", "[:cntrl:]", "\x00-\x1f\x7f")

var characterEscape = regexp.MustCompile(`\\([0-7]{1,3}|[abfnrtv\\])`)

func unescapeCharacter(escape string) string {
	if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
		return string([]byte{byte(code)})
	}
	character, _ := strconv.Unquote(`"` + escape + `"`)
	return character
}

func characterSet(text string) (set []byte) {
	for text = characterEscape.ReplaceAllStringFunc(characterClasses.Replace(text), unescapeCharacter); text != ""; text = text[1:] {
		last := text[0]
		first := last
		if len(text) > 2 && text[1] == '-' {
			last, text = text[2], text[2:]
		}
		for b := int(first); b <= int(last); b++ {
			set = append(set, byte(b))
		}
	}
	return set
}

func tr(c *call) error {
	given, err := c.leadingOptions("dsc")
	if err = cmp.Or(err, c.need(1)); err != nil {
		return err
	}
	from, to := characterSet(c.args[0]), characterSet(strings.Join(c.args[1:], ""))
	buffer, previous := make([]byte, 4096), -1
	for {
		n, err := c.in.Read(buffer)
		kept := buffer[:0]
		for _, b := range buffer[:n] {
			i := bytes.IndexByte(from, b)
			selected := (i >= 0) != given.has('c')
			if selected && len(to) > 0 {
				b = to[min(uint(i), uint(len(to)-1))]
			}
			if !selected || !given.has('d') && (!given.has('s') || int(b) != previous) {
				kept, previous = append(kept, b), int(b)
			}
		}
		if err = cmp.Or(c.printf("%s", kept), err); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func encodeBase64(c *call) error {
	given, err := c.options("dw:", "decode=d", "wrap=w")
	if err != nil {
		return err
	}
	input, err := c.allInput()
	if given.has('d') {
		decoded, invalid := base64.StdEncoding.DecodeString(input)
		return cmp.Or(err, c.printf("%s", decoded), invalid)
	}
	encoded := base64.StdEncoding.EncodeToString([]byte(input))
	width, _ := strconv.Atoi(cmp.Or(given.value('w'), "76"))
	if width <= 0 {
		return cmp.Or(err, c.printf("%s", encoded))
	}
	for line := range slices.Chunk([]byte(encoded), width) {
		err = cmp.Or(err, c.printf("%s\n", line))
	}
	return err
}

func checksum(c *call) error {
	if _, err := c.options(""); err != nil {
		return err
	}
	return c.inputs(func(name string, in io.Reader) error {
		sum := sha256.New()
		if c.tool == "md5sum" {
			sum = md5.New()
		}
		_, err := io.Copy(sum, in)
		return cmp.Or(err, c.printf("%x  %s\n", sum.Sum(nil), name))
	})
}

// hexdump knows only the canonical format.
func hexdump(c *call) error {
	given, err := c.options("C")
	if err != nil || !given.has('C') {
		return cmp.Or[error](err, lacks("hexdump without -C"))
	}
	input, err := c.allInput()
	return cmp.Or(err, c.printf("%s%08x\n", hex.Dump([]byte(input)), len(input)))
}
