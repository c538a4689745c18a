// Package readiness explains why a Kubernetes object is not ready. It can also wait for an object, and gives up early
// if nothing in the cluster is going to make it ready. It works against any cluster, through ordinary lists and
// watches.
package readiness

import (
	"fmt"
	"slices"
	"strings"
)

// Ref names an object.
type Ref struct {
	// Kind is spelled in any way that kubectl takes: "Deployment", "deploy" or "widgets.example.com".
	Kind string `json:"kind"`
	// Namespace is "default" if empty, and is ignored for kinds that have none.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// ParseRef reads "KIND/NAME".
func ParseRef(namespace, text string) (Ref, error) {
	kind, name, _ := strings.Cut(text, "/")
	if kind == "" || name == "" || strings.Contains(name, "/") {
		return Ref{}, fmt.Errorf("%q is not KIND/NAME, such as deployment/web", text)
	}
	return Ref{Kind: kind, Namespace: namespace, Name: name}, nil
}

func (r Ref) String() string { return strings.ToLower(r.Kind) + "/" + r.Name }

// State is the overall result of a diagnosis.
type State string

// The states.
const (
	// Ready is also the state of a Job or a pod that has completed.
	Ready State = "Ready"
	// Progressing objects may become Ready without intervention.
	Progressing State = "Progressing"
	// Blocked objects stay as they are until somebody changes something.
	Blocked State = "Blocked"
	// Stuck is what Explain calls a Progressing object that has a known problem, such as a pod that fits on no node.
	// Wait goes on waiting for it, since a node may come.
	Stuck State = "Stuck"
	// Restricted is what Explain calls a cordoned node and an exhausted budget. Wait takes them for Ready.
	Restricted State = "Restricted"
)

// Cause is a machine-readable reason why an object is not ready.
type Cause string

// The causes that block.
const (
	NotFound              Cause = "NotFound"
	MissingClaim          Cause = "MissingClaim"
	ForeignClaim          Cause = "ForeignClaim"
	LostClaim             Cause = "LostClaim"
	MissingStorageClass   Cause = "MissingStorageClass"
	NoProvisioner         Cause = "NoProvisioner"
	NoVolume              Cause = "NoVolume"
	NoConsumer            Cause = "NoConsumer"
	MissingConfigMap      Cause = "MissingConfigMap"
	MissingSecret         Cause = "MissingSecret"
	MissingServiceAccount Cause = "MissingServiceAccount"
	QuotaExceeded         Cause = "QuotaExceeded"
	CreateRefused         Cause = "CreateRefused"
	JobFailed             Cause = "JobFailed"
	PodFailed             Cause = "PodFailed"
	Paused                Cause = "Paused"
	Stalled               Cause = "Stalled"
)

// The causes that may resolve by themselves, and those of an object that is being deleted.
const (
	Unschedulable      Cause = "Unschedulable"
	ContainerFailing   Cause = "ContainerFailing"
	ProvisioningFailed Cause = "ProvisioningFailed"
	NodeNotReady       Cause = "NodeNotReady"
	Terminating        Cause = "Terminating"
	Finalizer          Cause = "Finalizer"
	InUse              Cause = "InUse"
	// AttachFailed says that a pod's volume is attached to another node, or that its attacher reports an error.
	AttachFailed Cause = "AttachFailed"
	// PodRejected says that a kubelet did not admit a workload's latest pod, for example because its node lacks CPU.
	PodRejected Cause = "PodRejected"
	// BehaviorFailed says that an ObjectBehavior could not act on the object.
	BehaviorFailed Cause = "BehaviorFailed"
	// Unreadable says that the diagnosis needs something that it could not read.
	Unreadable Cause = "Unreadable"
)

// The causes of Restricted.
const (
	Cordoned        Cause = "Cordoned"
	BudgetExhausted Cause = "BudgetExhausted"
)

// Finding is one step in a diagnosis: an object, and what is wrong with it.
type Finding struct {
	Object Ref `json:"object"`
	// Cause is empty if the finding only leads to the next one.
	Cause   Cause  `json:"cause,omitempty"`
	Message string `json:"message"`
}

func (f Finding) String() string {
	if f.Cause == "" {
		return fmt.Sprintf("%s: %s", f.Object, f.Message)
	}
	return fmt.Sprintf("%s: %s (%s)", f.Object, f.Message, f.Cause)
}

// Diagnosis is a chain of findings, from the object asked about to the root cause.
type Diagnosis struct {
	State    State     `json:"state"`
	Findings []Finding `json:"findings"`
	// Hint, on minicp, says how to go on when the root cause may be a program that does not run there.
	Hint string `json:"hint,omitempty"`
}

// Root returns the last finding that has a cause, or else the last of all.
func (d Diagnosis) Root() (root Finding) {
	for _, finding := range d.Findings {
		if finding.Cause != "" || root.Cause == "" {
			root = finding
		}
	}
	return root
}

// String gives a line for each finding, each indented under the one before.
func (d Diagnosis) String() string {
	lines := make([]string, len(d.Findings))
	for i, finding := range d.Findings {
		lines[i] = strings.Repeat("  ", i) + finding.String()
	}
	if d.Hint != "" {
		lines = append(lines, d.Hint)
	}
	return strings.Join(lines, "\n")
}

func newDiagnosis(state State, ref Ref, cause Cause, format string, args ...any) Diagnosis {
	return Diagnosis{State: state, Findings: []Finding{{ref, cause, fmt.Sprintf(format, args...)}}}
}

func ready(ref Ref, format string, args ...any) Diagnosis {
	return newDiagnosis(Ready, ref, "", format, args...)
}

func progressing(ref Ref, format string, args ...any) Diagnosis {
	return newDiagnosis(Progressing, ref, "", format, args...)
}

func blocked(ref Ref, cause Cause, format string, args ...any) Diagnosis {
	return newDiagnosis(Blocked, ref, cause, format, args...)
}

// because extends d with the diagnosis of something that it waits for.
func (d Diagnosis) because(next Diagnosis) Diagnosis {
	if next.State == Ready {
		return d
	}
	if next.State == Blocked {
		d.State = Blocked
	}
	d.Findings, d.Hint = slices.Concat(d.Findings, next.Findings), next.Hint
	return d
}

// worse returns the diagnosis that says more about what is wrong, or a if they rank the same.
func worse(a, b Diagnosis) Diagnosis {
	rank := func(d Diagnosis) int {
		switch {
		case d.State == Blocked:
			return 4
		case d.State == Progressing && d.Root().Cause == Unreadable:
			return 2
		case d.State == Progressing && d.Root().Cause != "":
			return 3
		case d.State == Progressing:
			return 1
		}
		return 0
	}
	if rank(b) > rank(a) {
		return b
	}
	return a
}
