package controllers

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestSelect(t *testing.T) {
	for switches, want := range map[string]string{"": "a b", "* -a": "b", "-a": "b", "a": "a", "-*": "", "-* b": "b"} {
		on, err := Select([]string{"a", "b"}, strings.Fields(switches))
		maps.DeleteFunc(on, func(_ string, on bool) bool { return !on })
		if got := strings.Join(slices.Sorted(maps.Keys(on)), " "); got != want || err != nil {
			t.Errorf("%q gives %q and %v, want %q", switches, got, err, want)
		}
	}
	if _, err := Select([]string{"a", "b"}, []string{"-c"}); err == nil || err.Error() != `unknown controller "c": choose from a, b` {
		t.Errorf("an unknown name gives %v", err)
	}
}
