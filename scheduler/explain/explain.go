// Package explain has the scheduler's explanation of one pod, as `minicp explain -o json` prints it.
package explain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// State is a pod's scheduling state.
type State string

// The states.
const (
	// Scheduled pods are bound to Node.
	Scheduled State = "Scheduled"
	// Binding pods have been given Node, and wait for their volumes, their devices or their bind.
	Binding State = "Binding"
	// Schedulable pods fit now, best on Node.
	Schedulable State = "Schedulable"
	// Preempting pods fit on Node once its victims have gone.
	Preempting State = "Preempting"
	// Unschedulable pods fit nowhere, and preemption does not help.
	Unschedulable State = "Unschedulable"
	// Gated pods are not scheduled. The rest of the explanation says what would happen without the gate.
	Gated State = "Gated"
	// Ignored pods are another scheduler's, or ended before they had a node.
	Ignored State = "Ignored"
	// Gone pods are known only from History.
	Gone State = "Gone"
)

// Pod says why a pod is where it is. Everything but History is computed from the current state of the cluster.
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
	// Failures apply to all nodes, such as a missing claim.
	Failures []Failure `json:"failures,omitempty"`
	// Nodes has every node: the best scores first, then preemption's candidates, then the fewest failures.
	Nodes       []Node       `json:"nodes,omitempty"`
	Suggestions []Suggestion `json:"suggestions,omitempty"`
	// Mistakes correct what looks mistyped in the pod: a node label, or the unit of a request.
	Mistakes []Action `json:"mistakes,omitempty"`
	History  []Record `json:"history,omitempty"`
}

// On returns the result for one node, or nil.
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
	// Nominated is set for a pod that is nominated to the node, but not bound to it.
	Nominated bool `json:"nominated,omitempty"`
}

// Node is the result for one node.
type Node struct {
	Name string `json:"name"`
	// Fits is set if no filter rejects the node. Score is then the weighted sum of Scores.
	Fits   bool    `json:"fits"`
	Score  int64   `json:"score,omitempty"`
	Scores []Score `json:"scores,omitempty"`
	// Failures has every filter that rejects the node, not just the first.
	Failures   []Failure   `json:"failures,omitempty"`
	Preemption *Preemption `json:"preemption,omitempty"`
	// Excluded is set for a node that the pod is not meant for.
	Excluded Exclusion `json:"excluded,omitempty"`
}

// Exclusion is why a pod is not meant for a node. It applies only if other nodes are a better match.
type Exclusion string

// The exclusions, in the order in which they apply.
const (
	// BySelector nodes do not match the pod's nodeSelector or node affinity.
	BySelector Exclusion = "Selector"
	// ByResource nodes have none of an extended resource, or of the devices, that the pod requests.
	ByResource Exclusion = "Resource"
	// ByTaint nodes are in a pool that a taint reserves for other pods.
	ByTaint Exclusion = "Taint"
	// ByVolume nodes cannot reach the pod's volumes.
	ByVolume Exclusion = "Volume"
)

// Score is one plugin's score for a node, from 0 to 100. An extender's score already includes its weight.
type Score struct {
	Plugin string `json:"plugin"`
	Score  int64  `json:"score"`
	Weight int64  `json:"weight"`
}

// Failure is one plugin's rejection.
type Failure struct {
	Plugin string `json:"plugin"`
	// Reasons are kube-scheduler's messages, and Detail adds the numbers.
	Reasons []string `json:"reasons"`
	Detail  string   `json:"detail,omitempty"`
	// Unresolvable is set if no eviction from the node could help.
	Unresolvable bool `json:"unresolvable,omitempty"`
	// Pods are those responsible, or the first MaxResponsible of them.
	Pods []PodRef `json:"pods,omitempty"`
	// Shortages are set by NodeResourcesFit.
	Shortages []Shortage `json:"shortages,omitempty"`
	// Devices has the requests for devices that the node cannot meet.
	Devices []DeviceRequest `json:"devices,omitempty"`
}

// DeviceRequest is what became of a node's devices for one request of a claim. Devices are named DRIVER/POOL/DEVICE.
type DeviceRequest struct {
	Claim string `json:"claim"`
	// Request is REQUEST/ALTERNATIVE in a prioritized list.
	Request string `json:"request"`
	Class   string `json:"class"`
	// Count is 0 for a request for all matching devices.
	Count int64 `json:"count,omitempty"`
	// Available are the devices that the request could have, apart from constraints and other requests.
	Available []string   `json:"available,omitempty"`
	RuledOut  []RuledOut `json:"ruledOut,omitempty"`
}

// RuledOut is the devices that a request cannot have for one reason, such as a selector or a taint.
type RuledOut struct {
	Devices []string `json:"devices"`
	Reason  string   `json:"reason"`
	// Mismatch is set if a selector rules the devices out.
	Mismatch bool `json:"mismatch,omitempty"`
	// HeldBy are the claims in the way, as NAMESPACE/NAME.
	HeldBy []string `json:"heldBy,omitempty"`
}

// Shortage is a resource of which a node has too little left.
type Shortage struct {
	Resource    corev1.ResourceName `json:"resource"`
	Wants       resource.Quantity   `json:"wants"`
	Free        resource.Quantity   `json:"free"`
	Allocatable resource.Quantity   `json:"allocatable"`
}

// MaxResponsible bounds the pods that one Failure names: a zone may hold thousands.
const MaxResponsible = 16

// Verdict is the outcome of preemption on a node.
type Verdict string

// The verdicts.
const (
	// Chosen is the best candidate, and Tied is as good.
	Chosen Verdict = "Chosen"
	Tied   Verdict = "Tied"
	// Lost is a candidate that loses a tie-break.
	Lost Verdict = "Lost"
	// Blocked nodes reject the pod even without all their pods of lower priority.
	Blocked Verdict = "Blocked"
	// NoVictims nodes have no pod of lower priority.
	NoVictims Verdict = "NoVictims"
	// NotHelpful nodes were first rejected for something that no eviction changes.
	NotHelpful Verdict = "NotHelpful"
)

// Preemption is what preemption tried on one node.
type Preemption struct {
	Verdict Verdict `json:"verdict"`
	// Removable are the pods of lower priority, and StillBlocked the failures that remain without them.
	Removable    []PodRef  `json:"removable,omitempty"`
	StillBlocked []Failure `json:"stillBlocked,omitempty"`
	// Victims are the Removable pods that must be evicted.
	Victims []PodRef `json:"victims,omitempty"`
	// Budgets are the PodDisruptionBudgets that evicting them would violate, as NAMESPACE/NAME.
	Budgets []string `json:"budgets,omitempty"`
	// TieBreak names the rule by which the node won or lost against Rival. Figures has both nodes' values.
	TieBreak string `json:"tieBreak,omitempty"`
	Figures  string `json:"figures,omitempty"`
	Rival    string `json:"rival,omitempty"`
}

// Suggestion is a minimal set of changes after which the filters pass.
type Suggestion struct {
	Changes []string `json:"changes"`
	// Actions has the same changes, for programs.
	Actions []Action `json:"actions,omitempty"`
	// Node would then take the pod: either as one of Fits feasible nodes, or by preempting Victims.
	Node    string   `json:"node"`
	Fits    int      `json:"fits,omitempty"`
	Victims []PodRef `json:"victims,omitempty"`
}

// Record is a preemption that the scheduler has started.
type Record struct {
	Time      metav1.Time `json:"time"`
	Preemptor PodRef      `json:"preemptor"`
	Node      string      `json:"node"`
	Victims   []PodRef    `json:"victims"`
	// Rationale says why that node was chosen.
	Rationale string `json:"rationale,omitempty"`
}
