package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

var binaryTests = []string{"=", "==", "!=", "<", ">", "-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-nt", "-ot"}

func test(c *call) error {
	if c.tool == "[" {
		if len(c.args) == 0 || c.args[len(c.args)-1] != "]" {
			c.report(errors.New("missing ]"))
			return exitCode(codeUsage)
		}
		c.args = c.args[:len(c.args)-1]
	}
	holds, err := c.classicTest(c.args)
	if _, isLack := errors.AsType[*Lack](err); isLack {
		return err
	} else if c.report(err); err != nil {
		return exitCode(codeUsage)
	}
	return exitCode(failureIf(!holds))
}

// classicTest follows POSIX, which goes by the number of arguments.
func (s *shell) classicTest(args []string) (bool, error) {
	switch {
	case len(args) <= 1:
		return len(args) == 1 && args[0] != "", nil
	case len(args) == 3 && slices.Contains(binaryTests, args[1]):
		return s.binaryTest(args[0], args[1], args[2])
	case len(args) > maxDepth:
		return false, errors.New("too many arguments")
	}
	for _, joiner := range []string{"-o", "-a"} {
		for i, depth := 0, 0; i < len(args)-1; i++ {
			depth += map[string]int{"(": 1, ")": -1}[args[i]]
			if args[i] != joiner || i == 0 || depth != 0 {
				continue
			} else if left, err := s.classicTest(args[:i]); err != nil || left == (joiner == "-o") {
				return left, err
			}
			return s.classicTest(args[i+1:])
		}
	}
	switch {
	case args[0] == "!":
		holds, err := s.classicTest(args[1:])
		return !holds, err
	case args[0] == "(" && args[len(args)-1] == ")":
		return s.classicTest(args[1 : len(args)-1])
	case len(args) == 2 && strings.HasPrefix(args[0], "-") && len(args[0]) == 2:
		return s.unaryTest(args[0], args[1])
	}
	return false, fmt.Errorf("%s: unknown operand", args[1])
}

func (s *shell) unaryTest(op, operand string) (bool, error) {
	switch op {
	case "-z", "-n":
		return (operand == "") == (op == "-z"), nil
	case "-v":
		return s.Get(operand).IsSet(), nil
	}
	if err := s.needContainer(); err != nil || op == "-t" {
		return s.TTY, err
	}
	look := s.fs.Stat
	if op == "-L" || op == "-h" {
		look = s.fs.Lstat
	}
	if dir, _ := path.Split(operand); dir != "" && Has(operand) {
		return slices.Contains([]string{"-e", "-f", "-r", "-s", "-x"}, op), nil
	}
	info, err := look(operand)
	mode := info.Mode()
	holds, known := map[string]bool{
		"-e": true, "-f": mode.IsRegular(), "-d": mode.IsDir(), "-L": mode&fs.ModeSymlink != 0, "-h": mode&fs.ModeSymlink != 0, "-c": mode&fs.ModeCharDevice != 0,
		"-r": info.Readable, "-w": info.Writable, "-x": mode&0o111 != 0, "-s": info.Size() > 0 || mode.IsDir(), "-b": false, "-p": false, "-S": false,
	}[op]
	if !known {
		return false, lacks("test %s", op)
	}
	return holds && err == nil, nil
}

func (s *shell) binaryTest(left, op, right string) (bool, error) {
	order := strings.Compare(left, right)
	switch {
	case op == "-nt" || op == "-ot":
		if err := s.needContainer(); err != nil {
			return false, err
		}
		// A missing file is older than any other.
		a, _ := s.fs.Stat(left)
		b, _ := s.fs.Stat(right)
		order = a.ModTime().Compare(b.ModTime())
	case strings.HasPrefix(op, "-"):
		a, badLeft := strconv.ParseInt(strings.TrimSpace(left), 10, 64)
		b, badRight := strconv.ParseInt(strings.TrimSpace(right), 10, 64)
		if order = cmp.Compare(a, b); badLeft != nil || badRight != nil {
			return false, fmt.Errorf("%s %s %s: bad number", left, op, right)
		}
	}
	return holdsFor(op, order), nil
}

// holdsFor applies a comparison operator to the order of its operands.
func holdsFor(op string, order int) bool {
	switch op {
	case "=", "==", "-eq":
		return order == 0
	case "!=", "-ne":
		return order != 0
	case "<", "-lt", "-ot":
		return order < 0
	case "<=", "-le":
		return order <= 0
	case ">=", "-ge":
		return order >= 0
	}
	return order > 0
}

// extendedTest evaluates [[ ]].
func (s *shell) extendedTest(ctx context.Context, expression syntax.TestExpr) (bool, error) {
	literal := func(operand syntax.TestExpr) (string, error) {
		if word, ok := operand.(*syntax.Word); ok {
			return expand.Literal(s.expansion(ctx), word)
		}
		return "", lacks("support for the test in line %d", operand.Pos().Line())
	}
	switch e := expression.(type) {
	case *syntax.ParenTest:
		return s.extendedTest(ctx, e.X)
	case *syntax.UnaryTest:
		if e.Op == syntax.TsNot {
			holds, err := s.extendedTest(ctx, e.X)
			return !holds, err
		}
		operand, err := literal(e.X)
		if err != nil {
			return false, err
		}
		return s.unaryTest(e.Op.String(), operand)
	case *syntax.BinaryTest:
		if e.Op == syntax.AndTest || e.Op == syntax.OrTest {
			if holds, err := s.extendedTest(ctx, e.X); err != nil || holds == (e.Op == syntax.OrTest) {
				return holds, err
			}
			return s.extendedTest(ctx, e.Y)
		}
		left, err := literal(e.X)
		if word, ok := e.Y.(*syntax.Word); ok && err == nil && (e.Op == syntax.TsMatch || e.Op == syntax.TsMatchShort || e.Op == syntax.TsNoMatch) {
			matched, err := s.matches(ctx, word, left)
			return matched != (e.Op == syntax.TsNoMatch), err
		}
		if word, ok := e.Y.(*syntax.Word); ok && err == nil && e.Op == syntax.TsReMatch {
			return s.matchRegexp(ctx, left, word)
		}
		right, rightErr := literal(e.Y)
		switch op := e.Op.String(); {
		case err != nil || rightErr != nil:
			return false, cmp.Or(err, rightErr)
		case strings.HasPrefix(op, "-"):
			return s.binaryTest(cmp.Or(left, "0"), op, cmp.Or(right, "0"))
		default:
			return s.binaryTest(left, op, right)
		}
	}
	operand, err := literal(expression)
	return operand != "", err
}

func (s *shell) matchRegexp(ctx context.Context, subject string, word *syntax.Word) (bool, error) {
	expression, err := s.regexpOf(ctx, word)
	if err != nil {
		return false, err
	}
	compiled, err := compileRegexp(expression, true, false)
	if err != nil {
		return false, err
	}
	groups := compiled.FindStringSubmatch(subject)
	return groups != nil, s.Set("BASH_REMATCH", expand.Variable{Set: true, Kind: expand.Indexed, List: groups})
}

// expr evaluates arithmetic and comparisons.
func expr(c *call) error {
	value, err := evaluate(c.args)
	if err != nil {
		return err
	}
	return cmp.Or[error](c.printf("%s\n", value), exitCode(failureIf(value == "" || value == "0")))
}

func evaluate(args []string) (string, error) {
	if len(args) == 1 {
		return args[0], nil
	}
	// The operator that binds least, and of those the last, splits the expression.
	for _, operators := range [][]string{{"=", "!=", "<", "<=", ">", ">="}, {"+", "-"}, {"*", "/", "%"}} {
		for i := len(args) - 2; i > 0 && len(args) < maxDepth; i -= 2 {
			if !slices.Contains(operators, args[i]) {
				continue
			}
			left, leftErr := evaluate(args[:i])
			right, rightErr := evaluate(args[i+1:])
			if leftErr != nil || rightErr != nil {
				return "", cmp.Or(leftErr, rightErr)
			}
			return calculate(left, args[i], right)
		}
	}
	return "", lacks("expr %s", strings.Join(args, " "))
}

func calculate(left, op, right string) (string, error) {
	a, badLeft := strconv.Atoi(left)
	b, badRight := strconv.Atoi(right)
	numeric, order := badLeft == nil && badRight == nil, strings.Compare(left, right)
	if numeric {
		order = cmp.Compare(a, b)
	}
	switch {
	case !strings.ContainsAny(op, "+-*/%"):
		return strconv.Itoa(1 - failureIf(!holdsFor(op, order))), nil
	case !numeric:
		return "", errors.New("non-numeric argument")
	case op == "+" || op == "-" || op == "*":
		return strconv.Itoa(map[string]int{"+": a + b, "-": a - b, "*": a * b}[op]), nil
	case b == 0:
		return "", errors.New("division by zero")
	}
	return strconv.Itoa(map[string]int{"/": a / b, "%": a % b}[op]), nil
}
