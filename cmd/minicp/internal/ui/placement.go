package ui

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/controlplane/twin"
)

// Placement is what minicp explain says of a pod, with the nodes' causes arranged for the map.
type Placement struct {
	State  readiness.State `json:"state"`
	Answer string          `json:"answer"`
	Fixes  []twin.Fix      `json:"fixes,omitempty"`
	Notes  []string        `json:"notes,omitempty"`
	// Causes and Nodes are set for a Pending pod.
	Causes []Cause            `json:"causes,omitempty"`
	Nodes  map[string]Verdict `json:"nodes,omitempty"`
}

// Cause is an entry of the map's legend.
type Cause struct {
	// Cause is empty for the nodes that the pod fits on.
	Cause twin.Cause `json:"cause"`
	// Excluded is set if the pod is not meant for these nodes.
	Excluded bool `json:"excluded,omitempty"`
	Nodes    int  `json:"nodes"`
}

// Verdict is why one node does not take the pod.
type Verdict struct {
	// Cause is an index into the legend.
	Cause  int    `json:"cause"`
	Detail string `json:"detail"`
	// Victims are set for the node that preemption chooses, as NAMESPACE/NAME.
	Victims []string `json:"victims,omitempty"`
}

func (m *mirror) placement(ctx context.Context, query url.Values) (p Placement, _ error) {
	namespace, name := podOf(query)
	err := m.withTwin(func(s *snapshot) error {
		e, err := recall(&m.twins, s.pods, query.Get("pod"), func() (*twin.Explanation, error) {
			return s.Explain(ctx, readiness.Ref{Kind: "Pod", Namespace: namespace, Name: name})
		})
		if err == nil {
			p = placementOf(e)
		}
		return err
	})
	return p, err
}

func placementOf(e *twin.Explanation) Placement {
	p := Placement{State: e.State, Answer: e.Answer, Fixes: e.Fixes, Notes: e.Notes, Nodes: map[string]Verdict{}}
	// The legend starts with the nodes that the pod is meant for.
	nodes := slices.SortedStableFunc(slices.Values(e.Nodes), func(a, b twin.NodeCause) int { return cmp.Compare(a.Excluded, b.Excluded) })
	for _, node := range nodes {
		entry := Cause{Cause: node.Cause, Excluded: node.Excluded != ""}
		at := slices.IndexFunc(p.Causes, func(c Cause) bool { return c.Cause == entry.Cause && c.Excluded == entry.Excluded })
		if at < 0 {
			at, p.Causes = len(p.Causes), append(p.Causes, entry)
		}
		p.Causes[at].Nodes++
		verdict := Verdict{Cause: at, Detail: node.Detail}
		for _, victim := range node.Victims {
			if node.Node == e.Scheduling.Node {
				verdict.Victims = append(verdict.Victims, victim.Namespace+"/"+victim.Name)
			}
		}
		p.Nodes[node.Node] = verdict
	}
	return p
}
