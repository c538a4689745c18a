package cptest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/internal/term"
)

// shownWrites is how much of the history a failure prints.
const shownWrites = 20

// Mark is a position in the history. The zero value is its start.
type Mark int64

// Mark returns the present position in the history.
func (c *Cluster) Mark() Mark {
	c.t.Helper()
	mark, err := c.cluster.Mark()
	if err != nil {
		c.t.Fatal(err)
	}
	return Mark(mark)
}

// Filter selects writes. The zero value selects all.
type Filter struct {
	// Object is KIND/NAME. Owned adds all that it owns, directly or not.
	Object string
	Owned  bool
	User   string
	Since  Mark
}

// History returns the writes and rejected requests that all filters together select, oldest first. It fails the
// test if some may have been pushed out of the history, which keeps the last 20,000: give a later Since.
func (c *Cluster) History(filters ...Filter) []control.Write {
	c.t.Helper()
	var filter Filter
	for _, f := range filters {
		filter = Filter{cmp.Or(f.Object, filter.Object), f.Owned || filter.Owned, cmp.Or(f.User, filter.User), max(f.Since, filter.Since)}
	}
	var query control.Query
	if filter.Object != "" {
		found, err := c.find(filter.Object)
		if err != nil {
			c.t.Fatal(err)
		}
		query = found.history
	}
	query.Owned, query.User, query.After = filter.Owned, filter.User, int64(filter.Since)
	writes, err := c.cluster.History(query)
	if err != nil {
		c.t.Fatal(err)
	}
	return writes
}

// AssertNoWrites is AssertAtMostWrites with a limit of 0.
func (c *Cluster) AssertNoWrites(filter Filter) {
	c.t.Helper()
	c.AssertAtMostWrites(0, filter)
}

// AssertAtMostWrites fails the test if the filter selects more writes than the limit. Writes
// that were rejected or changed nothing count. Leases and Events do not.
func (c *Cluster) AssertAtMostWrites(limit int, filter Filter) {
	c.t.Helper()
	writes := slices.DeleteFunc(c.History(filter), func(w control.Write) bool {
		return w.IsRoutine() || slices.Contains([]string{"get", "list", "watch"}, w.Verb)
	})
	if len(writes) > limit {
		c.t.Errorf("got %d writes, want at most %d%s", len(writes), limit, writesSection(writes))
	}
}

// fightLength is how many times in a row a field has to be set back by another user to count as a fight.
const fightLength = 3

// AssertNoFights fails the test if users keep undoing each other's changes of a field.
func (c *Cluster) AssertNoFights(filter Filter) {
	c.t.Helper()
	type field struct {
		object control.Object
		path   string
	}
	type streak struct {
		last   control.Change
		writes []control.Write
	}
	streaks := map[field]streak{}
	for _, w := range slices.DeleteFunc(c.History(filter), control.Write.IsRoutine) {
		for _, change := range w.Changes {
			f := field{control.Object{Resource: w.Object.Resource, Namespace: w.Object.Namespace, Name: w.Object.Name}, change.Field}
			s := streaks[f]
			if len(s.writes) > 0 && (s.writes[len(s.writes)-1].User == w.User || change.New != s.last.Old) {
				s.writes = nil
			}
			s = streak{change, append(s.writes, w)}
			if streaks[f] = s; len(s.writes) > fightLength {
				c.t.Errorf("%s%s", term.Line(fmt.Sprintf("%s and %s keep undoing each other's %s of %s", s.writes[0].User, s.writes[1].User, f.path, f.object)), writesSection(s.writes))
				return
			}
		}
	}
}

// RulesNeeded returns the smallest RBAC rules that allow every request that a user has sent so far.
func (c *Cluster) RulesNeeded(user string) []rbacv1.PolicyRule {
	c.t.Helper()
	rules, err := c.cluster.RulesNeeded(user)
	if err != nil {
		c.t.Fatal(err)
	}
	return rules
}

// historyReport is the end of the selected history, or nothing if none is kept.
func (c *Cluster) historyReport(query control.Query) string {
	writes, _ := c.cluster.History(query)
	if query.Resource == "" {
		writes = slices.DeleteFunc(writes, control.Write.IsRoutine)
	}
	return writesSection(writes)
}

func writesSection(writes []control.Write) string {
	if len(writes) == 0 {
		return ""
	}
	var lines []string
	for _, w := range writes[max(len(writes)-shownWrites, 0):] {
		lines = append(lines, w.String())
	}
	return section("last writes", strings.Join(lines, "\n"))
}
