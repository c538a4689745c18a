package controlplane

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/minicp-dev/minicp/controlplane/internal/faults"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds"
)

// Fault makes the API server fail some requests, the built-in parts' too. Its
// first fields pick the requests, where empty matches all. At least one of its
// last fields says what becomes of them.
type Fault struct {
	// User is a name such as "admin" or "system:serviceaccount:NAMESPACE:NAME".
	User string `json:"user,omitempty"`
	// Verb is get, list, watch, create, update, patch, delete or deletecollection.
	Verb string `json:"verb,omitempty"`
	// Resource is a plural, with an optional group and subresource:
	// "pods", "deployments/status", "widgets.example.com".
	Resource  string `json:"resource,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`

	// Times ends the fault once it has struck so often. Zero is no end.
	Times int `json:"times,omitempty"`
	// Probability has it strike that share of the requests, as Seed decides. Zero is all.
	Probability float64 `json:"probability,omitempty"`
	Seed        uint64  `json:"seed,omitempty"`

	// Status answers with that HTTP status, such as 409, 429 or 500, and does nothing.
	Status int `json:"status,omitempty"`
	// Latency holds the request for so much wall time first.
	Latency time.Duration `json:"latency,omitempty"`
	// LoseReply carries the request out, and then breaks the reply off.
	LoseReply bool `json:"loseReply,omitempty"`

	// These strike the watches that are open, and those that are opened later.
	// WatchDelay makes events late, CloseWatch ends the watch as a timeout does, and
	// ExpireWatch ends it with 410 Gone, so that the client has to list again.
	WatchDelay  time.Duration `json:"watchDelay,omitempty"`
	CloseWatch  bool          `json:"closeWatch,omitempty"`
	ExpireWatch bool          `json:"expireWatch,omitempty"`
}

// Injection is an active fault.
type Injection struct{ injection *faults.Injection }

// Fired returns the number of requests that the fault has been injected into.
func (i Injection) Fired() int { return i.injection.Fired() }

// Remove ends the fault.
func (i Injection) Remove() { i.injection.Remove() }

// Inject activates a fault. If several faults would fail a request, the earliest one applies.
func (c *Cluster) Inject(fault Fault) (Injection, error) {
	if err := fault.validate(); err != nil {
		return Injection{}, err
	}
	return Injection{c.faults.Add(fault.rule())}, nil
}

func (f Fault) validate() error {
	verbs := []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}
	onRequests := f.Status != 0 || f.Latency != 0 || f.LoseReply
	onWatches := slices.DeleteFunc([]bool{f.WatchDelay != 0, f.CloseWatch, f.ExpireWatch}, func(set bool) bool { return !set })
	switch plural := f.plural(); {
	case f.Verb != "" && !slices.Contains(verbs, f.Verb):
		return fmt.Errorf("fault: there is no verb %q: choose from %s", f.Verb, strings.Join(verbs, ", "))
	case f.Resource != strings.ToLower(f.Resource):
		return fmt.Errorf("fault: resource %q looks like a kind: write its plural in lower case, such as pods or deployments/status", f.Resource)
	case plural != "":
		return fmt.Errorf("fault: resource %q would match no request: write the plural, %s", f.Resource, plural)
	case f.Times < 0 || f.Latency < 0 || f.WatchDelay < 0:
		return errors.New("fault: counts and durations cannot be negative")
	case !(f.Probability >= 0 && f.Probability <= 1):
		return fmt.Errorf("fault: probability %v is not between 0 and 1", f.Probability)
	case f.Status != 0 && (f.Status < 400 || f.Status > 599):
		return fmt.Errorf("fault: status %d is no failure: choose one such as 409, 429 or 500", f.Status)
	case !onRequests && len(onWatches) == 0:
		return errors.New("fault: it does nothing: give a status, a latency, a lost reply, or a watch's delay, closing or expiry")
	case f.Status != 0 && f.LoseReply, len(onWatches) > 1, onRequests && len(onWatches) > 0:
		return errors.New("fault: it does several things that do not go together: make a fault of each")
	case len(onWatches) > 0 && f.Verb != "" && f.Verb != "watch":
		return fmt.Errorf("fault: it is about watches, so its verb cannot be %s", f.Verb)
	}
	return nil
}

// plural names the built-in resource whose singular or short name the fault has, if it does.
func (f Fault) plural() string {
	resource, _, _ := strings.Cut(f.Resource, "/")
	name, group, _ := strings.Cut(resource, ".")
	for _, kind := range kinds.All() {
		named, ok := kind.(interface{ Aliases() []string })
		if r := kind.Resource(); ok && name != r.Resource && (group == "" || group == r.Group) && slices.Contains(named.Aliases(), name) {
			return r.Resource
		}
	}
	return ""
}

func (f Fault) rule() faults.Fault {
	rule := faults.Fault{
		User: f.User, Verb: f.Verb, Resource: f.Resource, Namespace: f.Namespace, Name: f.Name,
		Times: f.Times, Probability: f.Probability, Seed: f.Seed,
		Status: f.Status, Latency: f.Latency, LoseReply: f.LoseReply, WatchDelay: f.WatchDelay,
	}
	if f.CloseWatch {
		rule.WatchEnd = faults.Close
	} else if f.ExpireWatch {
		rule.WatchEnd = faults.Expire
	}
	return rule
}
