package seed

import (
	"strconv"
	"testing"
)

func TestValuesFollowTheSeedAndDoNotRepeat(t *testing.T) {
	a, b, seen := New(1, 0), New(1, 0), map[string]bool{}
	for range 20_000 {
		b.Suffix("other-")
		suffix := a.Suffix("web-")
		if again := b.Suffix("web-"); again != suffix || seen[suffix] {
			t.Fatalf("suffix %d is %s and %s, seen before: %t", len(seen), suffix, again, seen[suffix])
		}
		seen[suffix] = true
	}
	uid := a.UID("Pod", "default", "web")
	if again := b.UID("Pod", "default", "web"); again != uid {
		t.Errorf("the same seed gives the UIDs %s and %s", uid, again)
	}
	for what, source := range map[string]*Source{"a recreated object": a, "another seed": New(2, 0), "a restart": New(1, 7)} {
		if source.UID("Pod", "default", "web") == uid {
			t.Errorf("%s has the same UID", what)
		}
	}
}

func TestEventsChangeNoOtherUID(t *testing.T) {
	quiet, busy := New(1, 0), New(1, 0)
	for i := range 20_000 {
		busy.UID("events", "default", strconv.Itoa(i))
	}
	for i := range 1000 {
		if name := strconv.Itoa(i); quiet.UID("pods", "default", name) != busy.UID("pods", "default", name) {
			t.Fatalf("the events have changed the UID of pod %s", name)
		}
	}
}
