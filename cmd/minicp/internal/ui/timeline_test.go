package ui

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/minicp-dev/minicp/controlplane/control"
)

func write(resource, name string, uid, owner types.UID, restarts int32) control.Write {
	state := &control.State{UID: uid, Restarts: restarts}
	if owner != "" {
		state.Owner = &metav1.OwnerReference{Kind: "Job", Name: string(owner), UID: owner}
	}
	return control.Write{User: "alice", Verb: "update", Object: control.Object{Resource: resource, Name: name}, State: state}
}

func TestLanesFollowTheirOwners(t *testing.T) {
	var got []string
	for _, lane := range timelineOf([]control.Write{
		write("statefulsets", "db", "db", "", 0), write("pods", "db-0", "first", "db", 0), write("pods", "db-0", "first", "db", 1),
		write("pods", "db-0", "second", "db", 0),
		{User: "bob", Verb: "delete", Object: control.Object{Resource: "pods", Name: "db-0"}, Code: 403},
		write("configmaps", "a", "a", "b", 0), write("configmaps", "b", "b", "a", 0),
		write("pods", "orphan", "orphan", "forgotten", 0),
		{User: user.APIServerUser, Object: control.Object{Resource: "namespaces", Name: "default"}},
	}).Lanes {
		line := strings.Repeat(" ", lane.Depth) + lane.Resource + "/" + lane.Name + " "
		for _, mark := range lane.Marks {
			line += cmp.Or(map[bool]string{true: "r"}[mark.Restarted], map[bool]string{true: "!"}[mark.Rejected], ".")
		}
		got = append(got, line)
	}
	want := []string{"job/forgotten ", " pods/orphan .", "statefulsets/db .", " pods/db-0 .r", " pods/db-0 .!", "configmaps/b .", " configmaps/a ."}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestASavedPageKeepsNamesAsText(t *testing.T) {
	const markup = "</script><img src=x>"
	var page strings.Builder
	if err := WriteFile(&page, markup, []control.Write{write("roles", markup, "uid", "", 0)}); err != nil || strings.Contains(page.String(), "<img") {
		t.Errorf("the page has the markup of a name, or fails: %v", err)
	}
}
