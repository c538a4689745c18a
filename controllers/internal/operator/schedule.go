package operator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/objectbehavior"
	"github.com/minicp-dev/minicp/internal/objectbehavior/behaviorcel"
	"github.com/minicp-dev/minicp/internal/recorder"
)

const (
	// ancestryAnnotation lists, on a created object, the behaviors that led to it, oldest first.
	ancestryAnnotation = "objectbehavior.minicp.dev/created-by"

	// After freeStreak runs in a row, each triggered within streakGap of the last, an object counts as looping.
	freeStreak = 50
	streakGap  = time.Second

	firstLoopBackoff = 100 * time.Millisecond
	maxLoopBackoff   = 5 * time.Minute
)

type run = objectbehavior.ObjectBehaviorRun

// candidate is a behavior that selects the object and has not finished with its generation.
type candidate struct {
	*behaviorcel.Program
	// latestDue is when the behavior's last pending run, on any object, is due.
	latestDue time.Time
}

// schedule is the runs to record for an object, and the behavior that is due now, if any.
type schedule struct {
	runs      []run
	due       *behaviorcel.Program
	requeueAt time.Time
	events    []recorder.Event
}

func runOf(runs []run, behavior string) int {
	return slices.IndexFunc(runs, func(r run) bool { return r.Behavior == behavior })
}

// plan schedules a run for each candidate whose `when` holds. Only one is due at a
// time, so that the next one's `when` sees its status. A failed run goes after the others.
//
// For example, "provision" has no delay and sets phase=Creating. "finish" has
// `when: phase == "Creating"` and `after: 5s`:
//
//	first sync, at 0s    provision is due, and acts
//	second sync, at 0s   provision is done; finish matches, and is recorded as due at 5s
//	third sync, at 5s    finish still matches, and acts
func plan(now time.Time, obj *unstructured.Unstructured, candidates []candidate, recorded []run) schedule {
	s := schedule{runs: slices.DeleteFunc(slices.Clone(recorded), func(r run) bool { return !r.Done })}
	var retry *behaviorcel.Program
	for _, c := range candidates {
		matches, err := c.Matches(obj, now)
		if err != nil {
			s.events = append(s.events, failure(obj, c.Name, err))
		}
		var r run
		if i := runOf(recorded, c.Name); i >= 0 {
			r = recorded[i]
		}
		switch current := r.IsFor(c.ObjectBehavior, obj); {
		case !matches && (!current || !r.Unmatched):
			r = run{Behavior: c.Name, Revision: c.Revision(), Generation: obj.GetGeneration(), Unmatched: true, Due: metav1.NewMicroTime(now)}
		case matches && (!current || r.Unmatched):
			var backoff time.Duration
			if r, backoff = nextRun(now, obj, c, r); backoff > 0 {
				s.events = append(s.events, recorder.Warning(obj, "BehaviorBackOff", "ObjectBehavior %s is in a loop, and waits %s", c.Name, backoff))
			}
		}
		s.runs = append(slices.DeleteFunc(s.runs, func(old run) bool { return old.Behavior == c.Name }), r)
		switch {
		case r.Unmatched:
		case r.Due.After(now):
			if s.requeueAt.IsZero() || r.Due.Time.Before(s.requeueAt) {
				s.requeueAt = r.Due.Time
			}
		case r.Error != "":
			retry = cmp.Or(retry, c.Program)
		default:
			s.due = cmp.Or(s.due, c.Program)
		}
	}
	s.due = cmp.Or(s.due, retry)
	slices.SortFunc(s.runs, func(a, b run) int { return strings.Compare(a.Behavior, b.Behavior) })
	return s
}

// nextRun backs off from two kinds of loop: an object whose generation grows after
// each run, and a behavior that selects what it, directly or not, has created.
func nextRun(now time.Time, obj metav1.Object, c candidate, last run) (next run, backoff time.Duration) {
	next = run{Behavior: c.Name, Revision: c.Revision(), Generation: obj.GetGeneration()}
	if last.Done && now.Sub(last.Due.Time) < streakGap {
		next.Streak = last.Streak + 1
	}
	loops, start := max(int(next.Streak)-freeStreak, 0), now
	for ancestor := range strings.SplitSeq(obj.GetAnnotations()[ancestryAnnotation], ",") {
		if ancestor == c.Name {
			loops++
			// Each run may create several objects, so their runs wait in line.
			start = slices.MaxFunc([]time.Time{now, c.latestDue}, time.Time.Compare)
		}
	}
	if loops > 0 {
		backoff = min(firstLoopBackoff<<min(loops-1, 20), maxLoopBackoff)
	}
	next.Due = metav1.NewMicroTime(start.Add(c.Delay.Draw(string(obj.GetUID()), c.Name) + backoff).Truncate(time.Microsecond))
	return next, backoff
}

func failure(obj kube.Object, behavior string, err error) recorder.Event {
	return recorder.Warning(obj, "BehaviorFailed", "ObjectBehavior %s: %v", behavior, err)
}

// finish records the outcome of a behavior's run. If its own status write raised the object's
// generation, as happens without a status subresource, no behavior takes that for a new spec.
func finish(runs []run, behavior string, before, after int64, err error, retrying bool) []run {
	// After a write, a `when` that did not hold has to be evaluated again.
	runs = slices.DeleteFunc(slices.Clone(runs), func(r run) bool { return r.Unmatched && err == nil })
	for i := range runs {
		r := &runs[i]
		if r.Generation == before {
			r.Generation = after
		}
		if r.Behavior == behavior {
			r.Done, r.Error, r.Retrying = err == nil, "", retrying
			if err != nil {
				r.Error = strings.ToValidUTF8(fmt.Sprintf("%.1000s", err), "")
			}
		}
	}
	return runs
}
