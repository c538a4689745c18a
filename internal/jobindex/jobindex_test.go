package jobindex

import (
	"strconv"
	"strings"
	"testing"

	"github.com/minicp-dev/minicp/internal/plantest"
)

func TestParseNamesTheFirstBadItemAndKeepsTheRest(t *testing.T) {
	for _, c := range []struct{ text, want, bad string }{
		{"", "", ""},
		{"0,1-2,4,10", "0-2,4,10", ""},
		{"3,1", "1,3", "1"},
		{"1-3,3", "1-3", "3"},
		{"2-2", "2", "2-2"},
		{"5-4,x,7", "7", "5-4"},
		{"1,9-99,100", "1,9,10", "9-99"},
	} {
		set, err := Parse(c.text, 11)
		plantest.Equal(t, set.String(), c.want)
		if (err != nil) != (c.bad != "") || err != nil && !strings.Contains(err.Error(), strconv.Quote(c.bad)) {
			t.Errorf("%q: got error %v, want one about %q", c.text, err, c.bad)
		}
	}
}

func TestSet(t *testing.T) {
	set := Set{}.With(7, 1, 3, 4, 5, 9, 10).With(2, 8)
	plantest.Equal(t, set.String(), "1-5,7-10")
	plantest.Equal(t, []int{set.Len(), set.Skip(0), set.Skip(1), set.Shared(Set{}.With(0, 5, 6, 7))}, []int{9, 0, 6, 2})
	plantest.Equal(t, []bool{set.Has(5), set.Has(6)}, []bool{true, false})
}
