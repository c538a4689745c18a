package shell

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

func text(value string) expand.Variable {
	return expand.Variable{Set: true, Kind: expand.String, Str: value}
}

// Get implements expand.Environ.
func (s *shell) Get(name string) expand.Variable {
	switch name {
	case "?":
		return text(strconv.Itoa(s.status))
	case "#":
		return text(strconv.Itoa(len(s.params)))
	case "@", "*":
		return expand.Variable{Set: true, Kind: expand.Indexed, List: append([]string{}, s.params...)}
	case "0":
		return text(cmp.Or(s.name, "sh"))
	case "$":
		return text("1")
	case "!":
		if len(s.background) > 0 {
			return text(strconv.Itoa(s.background[len(s.background)-1].id))
		}
	case "PWD":
		return text(s.fs.Dir)
	case "RANDOM":
		_ = s.needContainer()
		return text(strconv.Itoa(rand.N(1 << 15)))
	}
	if position, err := strconv.Atoi(name); err == nil && position >= 1 && position <= len(s.params) {
		return text(s.params[position-1])
	} else if user, ok := strings.CutPrefix(name, "HOME "); ok {
		// Without an answer, the library would look in the host's user database.
		return text("~" + user)
	}
	variable, known := s.vars[name]
	if !known && name != "IFS" {
		_ = s.needContainer()
	}
	if !known && s.bash {
		return s.bashVariable(name)
	}
	return variable
}

// bashVariable returns one of the variables that bash itself sets.
func (s *shell) bashVariable(name string) expand.Variable {
	switch name {
	case "SECONDS":
		return text(strconv.Itoa(int(s.now().Sub(s.began).Seconds())))
	case "UID", "EUID":
		return text(strconv.FormatInt(s.fs.User.UID, 10))
	case "BASH_SOURCE":
		return expand.Variable{Set: true, Kind: expand.Indexed, List: []string{s.name}}
	case "PIPESTATUS":
		codes := expand.Variable{Set: true, Kind: expand.Indexed}
		for _, code := range s.pipeStatus {
			codes.List = append(codes.List, strconv.Itoa(code))
		}
		if codes.List == nil {
			codes.List = []string{strconv.Itoa(s.status)}
		}
		return codes
	}
	return expand.Variable{}
}

// Each implements expand.Environ.
func (s *shell) Each(visit func(string, expand.Variable) bool) {
	_ = s.needContainer()
	for _, name := range slices.Sorted(maps.Keys(s.vars)) {
		if !visit(name, s.vars[name]) {
			return
		}
	}
}

func sizeOf(name string, v expand.Variable) int {
	const overhead = 64
	size := overhead + len(name) + len(v.Str)
	for _, item := range v.List {
		size += overhead + len(item)
	}
	return size
}

// Set implements expand.WriteEnviron.
func (s *shell) Set(name string, v expand.Variable) error {
	if name == "SECONDS" && s.bash {
		seconds, _ := strconv.Atoi(v.Str)
		s.began = s.now().Add(-time.Duration(seconds) * time.Second)
		return s.needContainer()
	}
	old, had := s.vars[name]
	if old.ReadOnly {
		return fmt.Errorf("%s: is read only", name)
	}
	growth := sizeOf(name, v)
	if had {
		growth -= sizeOf(name, old)
	}
	if len(v.Str) > maxValueBytes || s.varBytes+growth > maxVariableBytes {
		return fmt.Errorf("%s: out of memory: a value may have %d MiB, and all of them %d MiB", name, maxValueBytes>>20, maxVariableBytes>>20)
	}
	v.Exported = v.Exported || v.Set && (old.Exported || s.allexport)
	s.vars[name], s.varBytes = v, s.varBytes+growth
	s.dry.changed()
	return nil
}

func (s *shell) setText(name, value string) error { return s.Set(name, text(value)) }

// environment returns the exported variables.
func (s *shell) environment() (entries []string) {
	s.Each(func(name string, v expand.Variable) bool {
		if v.Exported && v.Set && v.Kind == expand.String {
			entries = append(entries, name+"="+v.Str)
		}
		return true
	})
	return entries
}

// hide gives variables values for the time of a command or a function. saved collects what unhide puts back.
func (s *shell) hide(saved map[string]expand.Variable, name string) {
	if _, hidden := saved[name]; !hidden {
		saved[name] = s.vars[name]
	}
}

func (s *shell) unhide(saved map[string]expand.Variable) {
	for name, v := range saved {
		// This fails for a variable that has become read-only, which then stays.
		if s.Set(name, v) == nil && s.vars[name].Exported {
			s.vars[name] = v
		}
	}
}

func (s *shell) assign(ctx context.Context, a *syntax.Assign) (err error) {
	name := a.Name.Value
	if a.Array == nil && a.Index == nil {
		value, err := expand.Literal(s.expansion(ctx), a.Value)
		if err != nil {
			return err
		} else if a.Append {
			value = s.Get(name).String() + value
		}
		return s.setText(name, value)
	}
	list := expand.Variable{Set: true, Kind: expand.Indexed}
	if a.Append || a.Index != nil {
		list.List = slices.Clone(s.Get(name).List)
	}
	if a.Index != nil {
		index, err := expand.Arithm(s.expansion(ctx), a.Index)
		if err != nil || index < 0 || index > len(list.List) {
			return cmp.Or[error](err, lacks("sparse arrays"))
		}
		list.List = append(list.List, "")[:max(index+1, len(list.List))]
		if list.List[index], err = expand.Literal(s.expansion(ctx), a.Value); err != nil {
			return err
		}
		return s.Set(name, list)
	}
	for _, element := range a.Array.Elems {
		if element.Index != nil {
			return lacks("arrays with keys")
		}
		fields, err := s.fields(ctx, []*syntax.Word{element.Value})
		if err != nil {
			return err
		}
		list.List = append(list.List, fields...)
	}
	return s.Set(name, list)
}

// declare is export, local, readonly, declare and typeset.
func (s *shell) declare(ctx context.Context, clause *syntax.DeclClause) error {
	variant := clause.Variant.Value
	flags := map[string]string{"export": "x", "readonly": "r"}[variant]
	local := flags == "" && len(s.locals) > 0
	// declare takes a nil assign for a name without a value. A value is expanded while the outer variable is still visible.
	declare := func(name string, assign func() error) error {
		hides := local && !strings.Contains(flags, "g")
		if hides {
			s.hide(s.locals[len(s.locals)-1], name)
		}
		if assign == nil && hides {
			assign = func() error { return s.Set(name, expand.Variable{}) }
		} else if assign == nil {
			assign = s.needContainer
		}
		if err := assign(); err != nil {
			return err
		}
		v := s.vars[name]
		v.Exported, v.ReadOnly = v.Exported || strings.Contains(flags, "x"), v.ReadOnly || strings.Contains(flags, "r")
		s.vars[name] = v
		return nil
	}
	for _, a := range clause.Args {
		var err error
		switch {
		case a.Name == nil:
			// It is an option, or comes from an expansion, as in export $(cat .env).
			var fields []string
			fields, err = s.fields(ctx, []*syntax.Word{a.Value})
			for _, field := range fields {
				switch name, value, given := strings.Cut(field, "="); {
				case err != nil:
				case strings.HasPrefix(field, "-") && strings.Trim(field, "-xrga") == "":
					flags += field
				case !syntax.ValidName(name):
					err = lacks("%s %s", variant, field)
				case given:
					err = declare(name, func() error { return s.setText(name, value) })
				default:
					err = declare(name, nil)
				}
			}
		case a.Naked:
			err = declare(a.Name.Value, nil)
		default:
			err = declare(a.Name.Value, func() error { return s.assign(ctx, a) })
		}
		if err != nil {
			return s.fail(ctx, err)
		}
	}
	s.status = 0
	return nil
}

func (s *shell) fields(ctx context.Context, words []*syntax.Word) (fields []string, _ error) {
	size, config := 0, s.expansion(ctx)
	for _, word := range words {
		word, err := inlineOperands(config, word)
		if err != nil {
			return nil, err
		}
		for field, err := range expand.FieldsSeq(config, word) {
			if size += len(field) + 16; err != nil || size > maxVariableBytes {
				return nil, cmp.Or[error](err, syscall.E2BIG)
			}
			fields = append(fields, field)
		}
	}
	return fields, context.Cause(ctx)
}
