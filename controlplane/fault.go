package controlplane

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/controlplane/internal/faults"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds"
)

// Fault makes the API server fail, delay or drop chosen requests, including those of the built-in components.
//
// User, Verb, Resource, Namespace and Name select the requests. Times, Probability and Seed limit how many are affected.
// Status, Latency, LoseReply, WatchDelay, CloseWatch and ExpireWatch say what happens to them.
type Fault = control.FaultSpec

// Injection is an active fault.
type Injection struct{ injection *faults.Injection }

// Fired returns the number of requests that the fault has been injected into.
func (i Injection) Fired() int { return i.injection.Fired() }

// Remove ends the fault.
func (i Injection) Remove() { i.injection.Remove() }

// Inject activates a fault. If several faults would fail a request, the earliest one applies.
func (c *Cluster) Inject(fault Fault) (Injection, error) {
	if err := validateFault(fault); err != nil {
		return Injection{}, err
	}
	return Injection{c.faults.Add(fault)}, nil
}

func validateFault(f Fault) error {
	if problem := checkFault(f); problem != nil {
		return fmt.Errorf("fault: %s", problem.Detail)
	}
	return nil
}

// checkFault names a field as it is in the API's Fault.
func checkFault(f Fault) *field.Error {
	verbs := []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}
	onRequests := f.Status != 0 || f.Latency != 0 || f.LoseReply
	onWatches := slices.DeleteFunc([]bool{f.WatchDelay != 0, f.CloseWatch, f.ExpireWatch}, func(set bool) bool { return !set })
	invalid := func(path, format string, args ...any) *field.Error {
		return field.Invalid(field.NewPath(path), field.OmitValueType{}, fmt.Sprintf(format, args...))
	}
	switch plural := pluralOf(f.Resource); {
	case f.Verb != "" && !slices.Contains(verbs, f.Verb):
		return invalid("spec.verb", "there is no verb %q: choose from %s", f.Verb, strings.Join(verbs, ", "))
	case f.Resource != strings.ToLower(f.Resource):
		return invalid("spec.resource", "resource %q looks like a kind: write its plural in lower case, such as pods or deployments/status", f.Resource)
	case plural != "":
		return invalid("spec.resource", "resource %q would match no request: write the plural, %s", f.Resource, plural)
	case f.Times < 0 || f.Latency < 0 || f.WatchDelay < 0:
		return invalid("spec", "counts and durations cannot be negative")
	case !(f.Probability >= 0 && f.Probability <= 1):
		return invalid("spec.probability", "probability %v is not between 0 and 1", f.Probability)
	case f.Status != 0 && (f.Status < 400 || f.Status > 599):
		return invalid("spec.status", "status %d is no failure: choose one such as 409, 429 or 500", f.Status)
	case !onRequests && len(onWatches) == 0:
		return invalid("spec", "it does nothing: give a status, a latency, a lost reply, or a watch's delay, closing or expiry")
	case f.Status != 0 && f.LoseReply, len(onWatches) > 1, onRequests && len(onWatches) > 0:
		return invalid("spec", "it does several things that do not go together: use a separate fault for each")
	case len(onWatches) > 0 && f.Verb != "" && f.Verb != "watch":
		return invalid("spec.verb", "it is about watches, so its verb cannot be %s", f.Verb)
	}
	return nil
}

// pluralOf returns the plural of a built-in resource that was given by its singular or short name, and "" otherwise.
func pluralOf(resource string) string {
	resource, _, _ = strings.Cut(resource, "/")
	name, group, _ := strings.Cut(resource, ".")
	for _, kind := range kinds.All() {
		named, ok := kind.(interface{ Aliases() []string })
		if r := kind.Resource(); ok && name != r.Resource && (group == "" || group == r.Group) && slices.Contains(named.Aliases(), name) {
			return r.Resource
		}
	}
	return ""
}
