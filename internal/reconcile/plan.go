package reconcile

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// Plan is the result of a reconcile, as a value: the writes to send, in steps, and when to requeue. The zero value does
// nothing.
type Plan struct {
	// Steps run in order, each only if those before it succeeded.
	Steps []Step
	// RequeueTime is when the key is reconciled again, even without an event.
	RequeueTime time.Time
	// OnFailure returns the plan to run instead of the remaining steps if a write fails, typically a status update that
	// reports the error. The key is still retried.
	OnFailure func(err error) Plan

	startStep, requeue, live bool
}

// Step is a set of independent writes, and the events to record once all succeed.
type Step struct {
	Writes []Write
	Events []recorder.Event
}

func (p *Plan) step() *Step {
	if len(p.Steps) == 0 || p.startStep {
		p.Steps, p.startStep = append(p.Steps, Step{}), false
	}
	return &p.Steps[len(p.Steps)-1]
}

// Add puts writes in the current step.
func (p *Plan) Add(writes ...Write) {
	if len(writes) > 0 {
		step := p.step()
		step.Writes = append(step.Writes, writes...)
	}
}

// Then starts a new step with writes.
func (p *Plan) Then(writes ...Write) {
	p.startStep = true
	p.Add(writes...)
}

// Record adds an event to the current step.
func (p *Plan) Record(event recorder.Event) {
	step := p.step()
	step.Events = append(step.Events, event)
}

// RequeueAt asks for another reconcile at t, like controller-runtime's RequeueAfter. The earliest time wins, and the
// zero time is ignored.
func (p *Plan) RequeueAt(t time.Time) {
	if !t.IsZero() && (p.RequeueTime.IsZero() || t.Before(p.RequeueTime)) {
		p.RequeueTime = t
	}
}

// Requeue asks for another reconcile as soon as the writes have succeeded.
func (p *Plan) Requeue() { p.requeue = true }

// HasWrites reports whether the plan writes anything.
func (p Plan) HasWrites() bool {
	for _, step := range p.Steps {
		if len(step.Writes) > 0 {
			return true
		}
	}
	return false
}

// String is a transcript for tests: a line for each write and event, and "then"
// between steps.
func (p Plan) String() string {
	var lines []string
	for i, step := range p.Steps {
		if i > 0 {
			lines = append(lines, "then")
		}
		for _, write := range step.Writes {
			lines = append(lines, write.String())
		}
		for _, event := range step.Events {
			lines = append(lines, fmt.Sprintf("event %s %s: %s", event.Type, event.Reason, event.Message))
		}
	}
	if !p.RequeueTime.IsZero() {
		lines = append(lines, "wake "+p.RequeueTime.UTC().Format(time.TimeOnly))
	}
	return strings.Join(lines, "\n")
}

// Verb is what a Write does.
type Verb string

// The verbs of the API interface.
const (
	VerbCreate Verb = "create"
	VerbUpdate Verb = "update"
	VerbDelete Verb = "delete"
)

// Write is one request. Object is never modified, so it may share memory with a
// cache and with other writes.
type Write struct {
	Verb        Verb
	Object      kube.Object
	Subresource string
	Options     metav1.DeleteOptions
	// IfLive, if set, is read from the API server just before the write. The write fails with a conflict unless that
	// object still exists, has the same UID and is not being deleted.
	IfLive kube.Object
	// Before are sent one by one before this write. If one of them fails, this write is not sent.
	Before []Write
	// Isolated lets the rest of the step go on if this write is rejected.
	Isolated bool
	// Deferrable marks a progress report that nothing waits for. While the cluster is busy, the runner may skip it, and
	// send what a later plan says instead. The rest of the plan must not depend on it.
	Deferrable bool
	// Event returns the event to record for the write's result. An event without a reason is dropped.
	Event func(result kube.Object, err error) recorder.Event

	do func(context.Context) error
}

// Create creates obj.
func Create(obj kube.Object) Write { return Write{Verb: VerbCreate, Object: obj} }

// Update replaces obj, if its resourceVersion is still current.
func Update(obj kube.Object) Write { return Write{Verb: VerbUpdate, Object: obj} }

// UpdateStatus replaces obj's status, if its resourceVersion is still current.
func UpdateStatus(obj kube.Object) Write {
	return Write{Verb: VerbUpdate, Object: obj, Subresource: "status"}
}

// UpdateProgress is UpdateStatus, and Deferrable if the status is only a step on the way.
func UpdateProgress(obj kube.Object, intermediate bool) Write {
	write := UpdateStatus(obj)
	write.Deferrable = intermediate
	return write
}

// Delete deletes the object with obj's UID, with background propagation. It succeeds if the object is already gone.
func Delete(obj kube.Object) Write {
	return Write{Verb: VerbDelete, Object: obj, Options: metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: new(obj.GetUID())},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}}
}

// DeleteNow is Delete without a grace period.
func DeleteNow(obj kube.Object) Write {
	write := Delete(obj)
	write.Options.GracePeriodSeconds = new(int64(0))
	return write
}

// Do wraps any other request about obj, such as a patch. verb is its name in Plan.String.
func Do(verb Verb, obj kube.Object, request func(context.Context) error) Write {
	return Write{Verb: verb, Object: obj, do: request}
}

// WithEvent returns the write with its Event set.
func (w Write) WithEvent(event func(result kube.Object, err error) recorder.Event) Write {
	w.Event = event
	return w
}

func (w Write) String() string {
	if len(w.Before) > 0 {
		before := w.Before[0]
		w.Before = w.Before[1:]
		return before.String() + ", " + w.String()
	}
	name := w.Object.GetName()
	if name == "" {
		name = w.Object.GetGenerateName() + "*"
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s %s %s", w.Verb, reflect.TypeOf(w.Object).Elem().Name(), name, w.Subresource))
}
