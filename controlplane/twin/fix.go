package twin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/minicp-dev/minicp/internal/nodepool"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

// Fix is a change that was tried on a twin, and gave Pending pods a node.
type Fix struct {
	// Changes are the steps in words, and Commands make them. Commands is empty if no command can, as for a Job's template.
	Changes  []string `json:"changes"`
	Commands []string `json:"commands,omitempty"`
	// Places is how many pods get a node, Of those that the workload lacks. Node is where the first one goes.
	Places int    `json:"places"`
	Of     int    `json:"of"`
	Node   string `json:"node,omitempty"`
	// Impact is what else happens. Its Harmed have no Answer.
	Impact Impact `json:"impact"`

	actions []explain.Action
}

// harmless reports whether a fix places every pod, and costs no other anything.
func (f Fix) harmless() bool {
	return f.Places == f.Of && len(f.Impact.Harmed)+len(f.Impact.Budgets) == 0
}

// A remedy is a fix that has yet to be tried. Its make changes a simulation, and describes that in the Fix.
type remedy struct {
	rank int
	make func(context.Context, *trial) error
}

// The ranks put a mistake's correction first, and then what an operator can undo.
const (
	rankCorrect = iota
	rankReversible
	rankRepair
	rankAddNode
	rankEdit
	rankScale
	rankPreempt
	rankDelete
)

func rankOf(action explain.Action) int {
	switch action.Type {
	case explain.CorrectKey, explain.CorrectValue, explain.CorrectUnit:
		return rankCorrect
	case explain.Uncordon, explain.Untaint, explain.LabelNode, explain.RemoveGates:
		return rankReversible
	case explain.RepairNode:
		return rankRepair
	case explain.Preempt:
		return rankPreempt
	case explain.DeletePod:
		return rankDelete
	}
	return rankEdit
}

// trial is the attempt at one remedy.
type trial struct {
	*simulation
	Fix
	twin     *Twin
	pod      *corev1.Pod
	workload *workloadPods
	// copy, if set, names the pod that stands for the Pending one in a workload that cannot be edited here.
	copy string
}

// errNoFix says that a remedy cannot be made.
var errNoFix = errors.New("the remedy does not apply")

// remedies returns what might help a Pending pod, the most promising first.
func (j judgement) remedies() (remedies []remedy) {
	for _, suggestion := range j.explanation.Suggestions {
		r := remedy{make: func(ctx context.Context, t *trial) error { return t.follow(ctx, suggestion) }}
		for _, action := range suggestion.Actions {
			r.rank = max(r.rank, rankOf(action))
		}
		remedies = append(remedies, r)
	}
	cause, _ := j.answer()
	if old, meant := j.misspelledResource(cause); meant != "" {
		remedies = append(remedies, remedy{rankCorrect, func(ctx context.Context, t *trial) error { return t.renameResource(ctx, old, meant) }})
	} else if larger := cause == TooLarge && len(j.explanation.Mistakes) == 0; len(j.models(larger)) > 0 {
		remedies = append(remedies, remedy{rankAddNode, func(ctx context.Context, t *trial) error { return t.addNodes(ctx, larger) }})
	}
	if needed := j.neededEdits(cause); len(remedies) == 0 && needed.Actions != nil {
		remedies = append(remedies, remedy{rankEdit, func(ctx context.Context, t *trial) error {
			if err := cmp.Or(t.follow(ctx, needed), t.stabilize(ctx)); err != nil {
				return err
			}
			return t.addNodes(ctx, false)
		}})
	}
	if cause == AntiAffinity && j.ownTerm() != nil {
		remedies = append(remedies, remedy{rankScale, func(ctx context.Context, t *trial) error { return t.scaleDown(ctx) }})
	}
	if missing, meant := j.missingClaim(), j.meantClaim(); missing != "" {
		remedies = append(remedies, remedy{rankAddNode, func(ctx context.Context, t *trial) error { return t.createClaim(ctx, missing) }})
		if meant != "" {
			remedies = append(remedies, remedy{rankCorrect, func(ctx context.Context, t *trial) error { return t.renameClaim(ctx, missing, meant) }})
		}
	}
	slices.SortStableFunc(remedies, func(a, b remedy) int { return cmp.Compare(a.rank, b.rank) })
	return remedies
}

// misspelledResource returns the resource that the pod asks for and the one that is meant, which is empty if there is no slip.
func (j judgement) misspelledResource(cause Cause) (old, meant corev1.ResourceName) {
	if cause != TooLarge {
		return "", ""
	}
	most, _ := j.excess()
	return most.Resource, corev1.ResourceName(j.meantResource(most.Resource))
}

// neededEdits returns the changes to a pod without which no node, old or new, would take it.
func (j judgement) neededEdits(cause Cause) (needed explain.Suggestion) {
	for _, mistake := range j.explanation.Mistakes {
		meant := mistake.Value
		if mistake.Type == explain.CorrectKey {
			meant = mistake.Key
		}
		needed.Actions, needed.Changes = append(needed.Actions, mistake), append(needed.Changes, fmt.Sprintf("change %s to %s", mistake.Old, meant))
	}
	if cause != Taint {
		return needed
	}
	for _, taint := range j.candidates[0].node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !nodepool.Transient(taint) && !podstate.Tolerates(j.pod, &taint) {
			needed.Actions = append(needed.Actions, explain.Action{Type: explain.Tolerate, Taint: &taint})
			needed.Changes = append(needed.Changes, "tolerate the taint "+taint.ToString())
		}
	}
	return needed
}

// fixes tries remedies until limit of them have proved harmless. It returns at most that many, with the harmless first.
func (t *Twin) fixes(ctx context.Context, j judgement, limit int) (fixes []Fix, _ error) {
	harmless := 0
	for _, r := range j.remedies() {
		if harmless == limit {
			break
		}
		err := t.fork(ctx, mode{}, func(s *simulation) error {
			fix, err := t.try(ctx, s, j.pod, r)
			if err == nil {
				if fixes = append(fixes, fix); fix.harmless() {
					harmless++
				}
			}
			return err
		})
		// A remedy that the API server rejects is no fix.
		if _, rejected := errors.AsType[*apierrors.StatusError](err); err != nil && !rejected && !errors.Is(err, errNoFix) {
			return nil, err
		}
	}
	slices.SortStableFunc(fixes, func(a, b Fix) int {
		if a.harmless() == b.harmless() {
			return 0
		} else if a.harmless() {
			return -1
		}
		return 1
	})
	return fixes[:min(len(fixes), limit)], nil
}

func (t *Twin) try(ctx context.Context, s *simulation, found *corev1.Pod, r remedy) (Fix, error) {
	pod := s.pod(found.Namespace, found.Name)
	if pod == nil || pod.Spec.NodeName != "" {
		return Fix{}, errNoFix
	}
	was := s.before.of(s.workloadOf(pod))
	attempt := &trial{simulation: s, twin: t, pod: pod, workload: was}
	if err := r.make(ctx, attempt); err != nil {
		return Fix{}, err
	} else if err := s.stabilize(ctx); err != nil {
		return Fix{}, err
	}
	fix, is := attempt.Fix, s.summarize().of(was.ref)
	fix.Of = was.unplaced(was)
	fix.Places = fix.Of - is.unplaced(was)
	own := s.pod(pod.Namespace, cmp.Or(attempt.copy, pod.Name))
	if attempt.copy != "" && own != nil {
		fix.Of, fix.Places = 1, 1
	}
	if own != nil && own.Spec.NodeName != "" {
		fix.Node = own.Spec.NodeName
	} else if own != nil && (attempt.copy != "" || signature(pod) == string(pod.UID) || was.perNode) {
		// Other pods of the workload have other causes.
		return fix, errNoFix
	}
	if fix.Places <= 0 {
		return fix, errNoFix
	}
	var err error
	fix.Impact, err = s.impact(ctx, false)
	isOwn := func(count PodCount) bool { return count.Workload == was.ref || count.Workload.Name == attempt.copy }
	fix.Impact.Placed = slices.DeleteFunc(fix.Impact.Placed, isOwn)
	if slices.ContainsFunc(fix.Impact.Harmed, func(h Harm) bool { return h.Workload.Kind == "DaemonSet" }) {
		// Nobody would take a node's own agents from it.
		return fix, errNoFix
	}
	return fix, err
}
