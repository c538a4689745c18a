package explaintext

import (
	"fmt"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/controlplane/twin"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

func TestLayout(t *testing.T) {
	low, db := explain.PodRef{Namespace: "shop", Name: "low"}, explain.PodRef{Namespace: "data", Name: "db", Priority: 9}
	full := explain.Failure{Plugin: "NodeResourcesFit", Detail: "wants 8 CPU, 1 free of 32", Pods: []explain.PodRef{low}}
	averse := explain.Failure{Plugin: "InterPodAffinity", Reasons: []string{"averse"}, Pods: []explain.PodRef{db}}
	blocked := explain.Node{Failures: []explain.Failure{full, averse}, Preemption: &explain.Preemption{
		Verdict: explain.Blocked, Removable: []explain.PodRef{low}, StillBlocked: []explain.Failure{averse},
	}}
	explanation := &explain.Pod{
		PodRef: explain.PodRef{Namespace: "shop", Name: "web"}, Summary: "fits on a by preempting 1 pod", Message: "0/3 nodes are available",
		Nodes: []explain.Node{{Name: "a", Failures: []explain.Failure{full}, Preemption: &explain.Preemption{
			Verdict: explain.Chosen, Removable: []explain.PodRef{db, low}, Victims: []explain.PodRef{low}, Budgets: []string{"shop/guard"},
			Rival: "d", TieBreak: "fewest victims", Figures: "1 against 2",
		}}, blocked, blocked},
		Suggestions: []explain.Suggestion{{Changes: []string{"uncordon e", "request no gpu"}, Node: "e", Fits: 3}},
	}
	explanation.Nodes[1].Name, explanation.Nodes[2].Name = "b", "c"
	if diff := cmp.Diff(`Pod shop/web fits on a by preempting 1 pod.
0/3 nodes are available

a
  NodeResourcesFit    wants 8 CPU, 1 free of 32
                      because of low
  preemption          would evict low (priority 0)
                      and spare 1 other pod of lower priority
                      breaks the disruption budget shop/guard
                      wins over d by fewest victims (1 against 2)

b, and likewise c
  NodeResourcesFit    wants 8 CPU, 1 free of 32
                      because of low
  InterPodAffinity    averse
                      because of data/db
  preemption          could remove low (priority 0), but then:
    InterPodAffinity  averse
                      because of data/db

Any one of these would let it schedule
  1. uncordon e
     and request no gpu
     -> fits on e and 2 more
`, Pod(explanation)); diff != "" {
		t.Error(diff)
	}
}

func TestFiveThousandDifferentNodesFitOnAScreen(t *testing.T) {
	explanation := &explain.Pod{State: explain.Scheduled, Node: "node-4998"}
	for i := range 5000 {
		node := explain.Node{Name: fmt.Sprint("node-", i), Fits: i%2 == 0, Scores: []explain.Score{{Score: int64(-i)}}}
		if !node.Fits {
			node.Failures = []explain.Failure{{Plugin: "NodeResourcesFit", Detail: fmt.Sprintf("wants 8 CPU, %dm free", i)}}
		}
		explanation.Nodes = append(explanation.Nodes, node)
	}
	text := Pod(explanation)
	if strings.Count(text, "\n") > 24 || !strings.Contains(text, "node-4998 (its node)") || !strings.Contains(text, "node-1, and likewise (with other figures) node-3") {
		t.Error(text)
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const nasty = "x\x1b[2J\r\ny\u202e\t"
	ref := []explain.PodRef{{Name: nasty}}
	failures := []explain.Failure{{Plugin: nasty, Detail: nasty, Pods: ref}}
	text := Pod(&explain.Pod{
		PodRef: ref[0], Summary: nasty, Message: nasty, Failures: failures,
		Nodes:       []explain.Node{{Name: nasty, Fits: true, Scores: []explain.Score{{Plugin: nasty}}}, {Name: nasty, Failures: failures}},
		Suggestions: []explain.Suggestion{{Changes: []string{nasty}, Node: nasty}},
		History:     []explain.Record{{Node: nasty, Victims: ref, Rationale: nasty}},
	})
	object, fixes := readiness.Ref{Kind: nasty, Name: nasty}, []twin.Fix{{Changes: []string{nasty}, Commands: []string{nasty}}}
	problems := []twin.Problem{{Object: object, State: readiness.Stuck, Answer: nasty, Pods: []string{nasty}, Fixes: fixes}}
	text += Explanation(&twin.Explanation{Object: object, Answer: nasty, Fixes: fixes, Notes: []string{nasty}}, true) + Report(&twin.Report{Problems: problems}, true) +
		Result(&twin.Result{Summary: nasty, Unhelped: problems, Blocked: []twin.Refusal{{Object: object, Message: nasty}}}, true)
	if strings.Contains(text, "\ny") || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
		t.Errorf("%q", text)
	}
}

func TestAGroupSharesItsCause(t *testing.T) {
	explanation := &explain.Pod{}
	for i := range 2 * maxGroups {
		detail := fmt.Sprint("the pod does not tolerate taint-", i)
		explanation.Nodes = append(explanation.Nodes, explain.Node{Name: fmt.Sprint("node-", i), Failures: []explain.Failure{{Plugin: "TaintToleration", Detail: detail}}})
	}
	if text := Pod(explanation); strings.Contains(text, "likewise") {
		t.Error(text)
	}
}

func TestEveryVictimIsShown(t *testing.T) {
	var victims []explain.PodRef
	for i := range 30 {
		victims = append(victims, explain.PodRef{Name: fmt.Sprint("victim-", i)})
	}
	scheduling := &explain.Pod{State: explain.Preempting, Node: "a", Nodes: []explain.Node{{
		Name: "a", Failures: []explain.Failure{{Plugin: "NodeResourcesFit"}}, Preemption: &explain.Preemption{Verdict: explain.Chosen, Victims: victims},
	}}}
	// Once in the answer, and once in the full account.
	if text := Explanation(&twin.Explanation{Scheduling: scheduling}, true); strings.Count(text, "victim-29") != 2 {
		t.Error(text)
	}
}
