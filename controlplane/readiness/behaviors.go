package readiness

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/internal/objectbehavior"
)

// behaviorState is what one round of diagnosis has read about ObjectBehaviors.
type behaviorState struct {
	all  []*objectbehavior.ObjectBehavior
	runs map[types.UID][]objectbehavior.ObjectBehaviorRun
	// busy is true if any run is pending or being retried.
	busy bool
}

func (v *view) behaviors() *behaviorState {
	if v.behaviorState != nil {
		return v.behaviorState
	}
	state := &behaviorState{runs: map[types.UID][]objectbehavior.ObjectBehaviorRun{}}
	if v.behaviorState = state; !v.serverKind().minicp {
		return state
	}
	if state.all = listConverted[objectbehavior.ObjectBehavior](v, query{resource: objectbehavior.Behaviors}); len(state.all) == 0 {
		return state
	}
	for _, record := range listConverted[objectbehavior.ObjectBehaviorRecord](v, query{resource: objectbehavior.Records}) {
		state.runs[types.UID(record.Name)] = record.Runs
		state.busy = state.busy || slices.ContainsFunc(record.Runs, func(r objectbehavior.ObjectBehaviorRun) bool { return r.Pending() || r.Retrying })
	}
	if v.attempt(func() { v.source(query{resource: objectbehavior.Records}) }) != nil {
		// Without the records, a behavior that has run looks like one that is yet to.
		state.all = nil
	}
	return state
}

func (v *view) behaviorsOf(resource schema.GroupVersionResource, obj object) []*objectbehavior.ObjectBehavior {
	return slices.DeleteFunc(slices.Clone(v.behaviors().all), func(b *objectbehavior.ObjectBehavior) bool {
		return b.GroupResource() != resource.GroupResource() || !b.Selects(obj)
	})
}

// withBehaviors adapts an object's own diagnosis to the ObjectBehaviors of a minicp cluster.
func (v *view) withBehaviors(resource schema.GroupVersionResource, obj object, d Diagnosis) Diagnosis {
	if obj.GetDeletionTimestamp() != nil {
		return d
	}
	selecting := v.behaviorsOf(resource, obj)
	outstanding, ran := v.outstandingRun(obj, selecting)
	_, isCustom := obj.(*unstructured.Unstructured)
	switch {
	case outstanding.State != Ready:
		return outstanding
	case d.State == Blocked && v.behaviors().busy &&
		slices.Contains([]Cause{MissingSecret, MissingConfigMap, MissingServiceAccount, MissingClaim}, d.Root().Cause):
		// A pending behavior may be about to create it.
		d.State = Progressing
	case !isCustom || d.State != Progressing:
	case len(selecting) == 0:
		if v.serverKind().minicp && !hasConditions(obj) {
			d.Hint = operatorHint
		}
	case ran && !slices.ContainsFunc(selecting, setsReady) && conditionOf(obj.(*unstructured.Unstructured), "Ready").Type == "":
		return ready(refOf(obj), "its ObjectBehaviors have run")
	default:
		root := d.Root()
		return blocked(root.Object, Stalled, "%s, and none of the ObjectBehaviors that select it is left to run", root.Message)
	}
	return d
}

func setsReady(b *objectbehavior.ObjectBehavior) bool {
	return slices.ContainsFunc(b.Spec.Conditions, func(c objectbehavior.ObjectCondition) bool { return c.Type == "Ready" })
}

// outstandingRun is Ready if no behavior is left to act on the object. ran tells whether any has.
func (v *view) outstandingRun(obj object, selecting []*objectbehavior.ObjectBehavior) (d Diagnosis, ran bool) {
	d, ref := Diagnosis{State: Ready}, refOf(obj)
	for _, b := range selecting {
		var run objectbehavior.ObjectBehaviorRun
		for _, recorded := range v.behaviors().runs[obj.GetUID()] {
			if recorded.IsFor(b, obj) {
				run = recorded
			}
		}
		switch {
		case run.Done:
			ran = true
		case run.Retrying:
			d = worse(d, newDiagnosis(Progressing, ref, BehaviorFailed, "the ObjectBehavior %s fails: %s", b.Name, run.Error))
		case run.Error != "":
			d = worse(d, blocked(ref, BehaviorFailed, "the ObjectBehavior %s has failed: %s", b.Name, run.Error))
		case !run.Unmatched:
			return progressing(ref, "waits for the ObjectBehavior %s", b.Name), ran
		}
	}
	return d, ran
}

// notFound is not Blocked while a pending behavior may be about to create the object.
func (v *view) notFound(ref Ref) Diagnosis {
	d := blocked(ref, NotFound, "does not exist")
	if v.behaviors().busy {
		d.State = Progressing
	}
	return d
}
