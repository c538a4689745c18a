package twin

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/prose"
	"github.com/minicp-dev/minicp/kubeletsim"
)

// Verdict is the outcome of a what-if question in a word.
type Verdict string

// The verdicts. Only Safe is OK.
const (
	// Safe changes harm no workload. For Fit, at least one more pod fits, and for Nodes none is Pending.
	Safe Verdict = "Safe"
	// Strands says that pods are left without a node, or are not replaced.
	Strands Verdict = "Strands"
	// Blocked says that a budget stops a drain, that admission refuses an object, or that new pods lack a Secret or a ConfigMap.
	Blocked Verdict = "Blocked"
	// NoRoom says that no more pods fit, or that some are Pending.
	NoRoom Verdict = "NoRoom"
)

// Result is the answer to a what-if question.
type Result struct {
	OK      bool    `json:"ok"`
	Verdict Verdict `json:"verdict"`
	// Summary is the answer in a sentence.
	Summary string `json:"summary"`
	// Nodes are those that are drained, or that fail.
	Nodes []string `json:"nodes,omitempty"`
	Impact

	// Blocked has the evictions that a drain never gets through, the objects that admission refuses, and the workloads
	// that lack a Secret or a ConfigMap.
	Blocked []Refusal `json:"blocked,omitempty"`
	// Each has a result for each node, from DrainEach.
	Each []Result `json:"each,omitempty"`
	// Fit is from Fit and FitManifest.
	Fit *Capacity `json:"fit,omitempty"`
	// Needed and Unhelped are from Nodes: the nodes to add, and the Pending pods that no node helps.
	Needed   []NodeGroup `json:"needed,omitempty"`
	Unhelped []Problem   `json:"unhelped,omitempty"`

	// AddedNodes are those of WithNodes, and PlacedByThem the Pending pods that took some of their room before the question.
	AddedNodes   []NodeGroup `json:"addedNodes,omitempty"`
	PlacedByThem []PodCount  `json:"placedByAddedNodes,omitempty"`
	// Notes say what may make the answer incomplete.
	Notes []string `json:"notes,omitempty"`
}

// Refusal is a request that the cluster turns down.
type Refusal struct {
	Object readiness.Ref `json:"object"`
	// Node and Budget are set for an eviction. The budget is NAMESPACE/NAME.
	Node    string `json:"node,omitempty"`
	Budget  string `json:"budget,omitempty"`
	Message string `json:"message"`
}

// ask runs a question on a fork, and completes its result.
func (t *Twin) ask(ctx context.Context, m mode, question func(*simulation, *Result) error) (*Result, error) {
	r := &Result{}
	if err := t.fork(ctx, m, func(s *simulation) error { return question(s, r) }); err != nil {
		return nil, err
	}
	if r.OK, r.Notes = r.Verdict == Safe, append(r.Notes, t.gaps(ctx)...); t.added != nil {
		r.AddedNodes, r.PlacedByThem = t.added.AddedNodes, t.added.Placed
	}
	return r, nil
}

// conclude sets the verdict and the summary from the impact. subject starts the sentence.
func (r *Result) conclude(subject, whenSafe string) {
	short := 0
	for _, harm := range r.Harmed {
		short += harm.Pods
	}
	switch {
	case r.Harmed == nil:
		r.Verdict, r.Summary = Safe, subject+" "+whenSafe
	case short == 0:
		r.Verdict, r.Summary = Strands, fmt.Sprintf("%s leaves %s unfinished", subject, prose.Count(len(r.Harmed), "rollout"))
	default:
		r.Verdict, r.Summary = Strands, fmt.Sprintf("%s strands %s of %s", subject, prose.Count(short, "pod"), prose.Count(len(r.Harmed), "workload"))
	}
}

func total(counts []PodCount) (pods int) {
	for _, count := range counts {
		pods += count.Pods
	}
	return pods
}

func someNodes(names []string) string {
	if len(names) > 3 {
		return prose.Count(len(names), "node")
	}
	return prose.List(names)
}

// Fail is an outage of nodes. No budget holds it up, and the dead nodes stay in the cluster.
func (t *Twin) Fail(ctx context.Context, nodes NodeSelection) (*Result, error) {
	return t.ask(ctx, mode{}, func(s *simulation, r *Result) (err error) {
		if r.Nodes, err = s.selectNodes(nodes); err != nil {
			return err
		}
		err = s.write(ctx, func(client kubernetes.Interface) error {
			for _, name := range r.Nodes {
				if err := kubeletsim.SendCommand(ctx, client.CoreV1().Nodes(), name, kubeletsim.Stop); err != nil {
					return err
				}
			}
			return nil
		})
		if err := cmp.Or(err, s.cluster.Advance(ctx, component.WatchdogSpan), s.stabilize(ctx)); err != nil {
			return err
		}
		r.Impact, err = s.impact(ctx, true)
		r.conclude("The failure of "+someNodes(r.Nodes), fmt.Sprintf("is survived, with %s replaced", prose.Count(total(r.Replaced), "pod")))
		return err
	})
}

// Nodes finds how many nodes of which pool and zone the Pending pods need.
func (t *Twin) Nodes(ctx context.Context) (*Result, error) {
	return t.ask(ctx, mode{}, func(s *simulation, r *Result) (err error) {
		if r.Needed, err = s.grow(ctx, false, func(*corev1.Pod) bool { return true }); err != nil {
			return err
		}
		if r.Impact, err = s.impact(ctx, true); err != nil {
			return err
		}
		after, unhelped, needed := s.summarize(), 0, 0
		for _, ref := range after.refs() {
			problems, err := s.pendingProblems(ctx, after.of(ref))
			if err != nil {
				return err
			}
			r.Unhelped, unhelped = append(r.Unhelped, problems...), unhelped+len(after.of(ref).pending)
		}
		for _, group := range r.Needed {
			needed += group.Count
		}
		if needed == maxNewNodes {
			r.Notes = append(r.Notes, fmt.Sprintf("The search ends at %d nodes, so more may help.", maxNewNodes))
		}
		r.Verdict, r.Summary = NoRoom, fmt.Sprintf("%s would place %s", prose.Count(needed, "more node"), prose.Count(total(r.Placed), "Pending pod"))
		switch {
		case needed+unhelped == 0:
			r.Verdict, r.Summary = Safe, "No pod is Pending, so no node is needed"
		case needed == 0:
			r.Summary = "No node of today's pools helps " + prose.Agree(unhelped, "the Pending pod", "the "+prose.Count(unhelped, "Pending pod"))
		case unhelped > 0:
			r.Summary += ", and no node of today's pools helps " + prose.Agree(unhelped, "the other", fmt.Sprint("the other ", unhelped))
		}
		return nil
	})
}
