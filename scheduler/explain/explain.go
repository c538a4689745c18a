// Package explain is the scheduler's account of one pod, as `minicp explain -o json` prints it.
package explain

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// State is where a pod stands with the scheduler.
type State string

// The states.
const (
	// Scheduled pods are bound to Node.
	Scheduled State = "Scheduled"
	// Binding pods have been given Node, and wait for their volumes or their bind.
	Binding State = "Binding"
	// Schedulable pods fit now, best on Node.
	Schedulable State = "Schedulable"
	// Preempting pods fit on Node once its victims have gone.
	Preempting State = "Preempting"
	// Unschedulable pods fit nowhere, and preemption does not help.
	Unschedulable State = "Unschedulable"
	// Gated pods are not tried. The rest of the account says what would happen without the gate.
	Gated State = "Gated"
	// Ignored pods are another scheduler's, or ended before they had a node.
	Ignored State = "Ignored"
	// Gone pods are known only from History.
	Gone State = "Gone"
)

// Pod says why a pod is where it is. All but History is worked out on the present state of the cluster.
type Pod struct {
	PodRef
	// DryRun is set for a pod that does not exist.
	DryRun    bool   `json:"dryRun,omitempty"`
	Scheduler string `json:"scheduler,omitempty"`
	State     State  `json:"state"`
	Node      string `json:"node,omitempty"`
	// Summary is the answer in a sentence.
	Summary string `json:"summary"`
	// Message is set if no node fits. It is worded as the PodScheduled condition is.
	Message string `json:"message,omitempty"`
	// Failures hold whatever the node, as a missing claim does.
	Failures []Failure `json:"failures,omitempty"`
	// Nodes has every node: the best scores first, then preemption's candidates, then the fewest failures.
	Nodes       []Node       `json:"nodes,omitempty"`
	Suggestions []Suggestion `json:"suggestions,omitempty"`
	History     []Record     `json:"history,omitempty"`
}

// On returns the account of one node, or nil.
func (p *Pod) On(node string) *Node {
	if at := slices.IndexFunc(p.Nodes, func(n Node) bool { return n.Name == node }); at >= 0 {
		return &p.Nodes[at]
	}
	return nil
}

// PodRef names a pod.
type PodRef struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid,omitempty"`
	Priority  int32     `json:"priority"`
	// Nominated is set for a pod that is not on the node, but has room held there.
	Nominated bool `json:"nominated,omitempty"`
}

// Node is how one node fares.
type Node struct {
	Name string `json:"name"`
	// Fits is set if nothing objects. Score is then the sum of Scores, each times its weight.
	Fits   bool    `json:"fits"`
	Score  int64   `json:"score,omitempty"`
	Scores []Score `json:"scores,omitempty"`
	// Failures has every filter that rejects the node, not just the first.
	Failures   []Failure   `json:"failures,omitempty"`
	Preemption *Preemption `json:"preemption,omitempty"`
}

// Score is one plugin's opinion of a node, from 0 to 100. An extender's has its weight in it.
type Score struct {
	Plugin string `json:"plugin"`
	Score  int64  `json:"score"`
	Weight int64  `json:"weight"`
}

// Failure is one plugin's objection.
type Failure struct {
	Plugin string `json:"plugin"`
	// Reasons are Kubernetes' words, and Detail has the figures.
	Reasons []string `json:"reasons"`
	Detail  string   `json:"detail,omitempty"`
	// Unresolvable is set if no eviction from the node could help.
	Unresolvable bool `json:"unresolvable,omitempty"`
	// Pods are those responsible, or the first MaxResponsible of them.
	Pods []PodRef `json:"pods,omitempty"`
}

// MaxResponsible bounds the pods that one Failure names: a zone may hold thousands.
const MaxResponsible = 16

// Verdict is what became of preemption on a node.
type Verdict string

// The verdicts.
const (
	// Chosen is the best candidate, and Tied is as good.
	Chosen Verdict = "Chosen"
	Tied   Verdict = "Tied"
	// Lost is a candidate that loses a tie-break.
	Lost Verdict = "Lost"
	// Blocked nodes would not do even without all pods of lower priority.
	Blocked Verdict = "Blocked"
	// NoVictims nodes have no pod of lower priority.
	NoVictims Verdict = "NoVictims"
	// NotHelpful nodes were first rejected for something that no eviction changes.
	NotHelpful Verdict = "NotHelpful"
)

// Preemption is what preemption tried on one node.
type Preemption struct {
	Verdict Verdict `json:"verdict"`
	// Removable are the pods of lower priority, and StillBlocked is what objects without them.
	Removable    []PodRef  `json:"removable,omitempty"`
	StillBlocked []Failure `json:"stillBlocked,omitempty"`
	// Victims are those of Removable that cannot be spared.
	Victims []PodRef `json:"victims,omitempty"`
	// Budgets are the PodDisruptionBudgets that their loss would break, as NAMESPACE/NAME.
	Budgets []string `json:"budgets,omitempty"`
	// TieBreak names the rule by which the node won or lost, and Figures are its own against Rival's.
	TieBreak string `json:"tieBreak,omitempty"`
	Figures  string `json:"figures,omitempty"`
	Rival    string `json:"rival,omitempty"`
}

// Suggestion is a set of changes with which the filters were seen to pass. None of them can be left out.
type Suggestion struct {
	Changes []string `json:"changes"`
	// Node would then take the pod: as one of Fits nodes, or else by the preemption of Victims.
	Node    string   `json:"node"`
	Fits    int      `json:"fits,omitempty"`
	Victims []PodRef `json:"victims,omitempty"`
}

// Record is a preemption that the scheduler has set going.
type Record struct {
	Time      metav1.Time `json:"time"`
	Preemptor PodRef      `json:"preemptor"`
	Node      string      `json:"node"`
	Victims   []PodRef    `json:"victims"`
	// Rationale says why that node was chosen.
	Rationale string `json:"rationale,omitempty"`
}
