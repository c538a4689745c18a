package yamllimit

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	const limit = 10_000
	long := strings.Repeat("x", 1000)
	aliases := func(n int) string { return "a: &a " + long + "\nb: [" + strings.Repeat("*a,", n) + "]\n" }
	doubling := "n0: &n0 []\n"
	for i := range 200 {
		doubling += fmt.Sprintf("n%d: &n%[1]d [*n%d, *n%[2]d]\n", i+1, i)
	}
	for name, c := range map[string]struct {
		text     string
		tooLarge bool
	}{
		"a few aliases":         {aliases(8), false},
		"no aliases":            {"a: a & b * c" + strings.Repeat(long, 20), false},
		"JSON that is not YAML": {`{"a": "& * \ud83d\ude00"}`, false},
		"many aliases":          {aliases(10), true},
		"aliases of aliases":    {doubling, true},
		"an anchor in itself":   {"a: &a [*a]", true},
		"merges":                {"a: &a {k: " + long + "}\nb: [" + strings.Repeat("{<<: *a},", 10) + "]", true},
		"aliases as keys":       {"a: &a " + long + "\nb: [" + strings.Repeat("{*a : 1},", 10) + "]", true},
		"several documents":     {strings.Repeat("---\n"+aliases(3), 3), true},
	} {
		if err := Check([]byte(c.text), limit); errors.Is(err, ErrTooLarge) != c.tooLarge || (err != nil) != c.tooLarge {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if err := Check([]byte("a: &a [*a"), limit); err == nil || errors.Is(err, ErrTooLarge) {
		t.Errorf("YAML that cannot be measured: got %v", err)
	}
}
