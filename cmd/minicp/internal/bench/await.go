package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/podstate"
)

const (
	pollInterval = 50 * time.Millisecond
	// quietTime without progress starts the check whether a workload has ended. The run's time ends at the last change.
	quietTime = 100 * time.Millisecond
)

// pendingError says that all that is left of a workload are pods that fit on no node.
type pendingError struct {
	count int
	first *corev1.Pod
}

func (e *pendingError) Error() string {
	return fmt.Sprintf("%d pods fit on no node, such as pod/%s: %s If that is the experiment, give --allow-pending",
		e.count, e.first.Name, podstate.Condition(&e.first.Status, corev1.PodScheduled).Message)
}

// await returns once count objects have reached a stage.
func (r *run) await(ctx context.Context, s stage, count int) error {
	ticker := time.NewTicker(250 * time.Millisecond)
	defer ticker.Stop()
	reached, began := r.tracker.await(s, count), time.Now()
	for {
		select {
		case <-reached:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
		}
		have, quiet := r.tracker.count(s), time.Since(latest(began, r.tracker.lastMark()))
		if err := r.checkOversubscribed(ctx, quiet); err != nil {
			return err
		}
		if quiet > r.Patience {
			return fmt.Errorf("only %d of %d are %s, and nothing has happened for %s%s", have, count, s, r.Patience, r.whyStuck(ctx))
		}
		r.Progress(fmt.Sprintf("%s: %d of %d %s", r.result.Workload, have, count, s))
	}
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// checkOversubscribed returns a *pendingError if pods fit nowhere, and no other pod of the run is about to make room.
func (r *run) checkOversubscribed(ctx context.Context, quiet time.Duration) error {
	if quiet <= r.Patience && (quiet < r.Grace || time.Since(r.pendingChecked) < r.Grace) || r.tracker.count(scheduled) >= r.tracker.count(created) {
		return nil
	}
	defer func() { r.pendingChecked = time.Now() }()
	pending, settled := &pendingError{}, true
	err := r.eachPod(ctx, r.scope(), func(pod *corev1.Pod) {
		switch c := podstate.Condition(&pod.Status, corev1.PodScheduled); {
		case !r.owns(pod) || podstate.Finished(pod):
		case pod.Spec.NodeName != "":
			mayEnd := pod.Spec.RestartPolicy != corev1.RestartPolicyAlways && quiet <= r.Patience
			settled = settled && podstate.Ready(pod) && pod.DeletionTimestamp == nil && !mayEnd
		case c == nil || c.Reason != corev1.PodReasonUnschedulable || pod.Status.NominatedNodeName != "" || strings.Contains(strings.ToLower(c.Message), "persistentvolumeclaim"):
			settled = false
		default:
			pending.count, pending.first = pending.count+1, cmp.Or(pending.first, pod)
		}
	})
	if err == nil && settled && pending.count > 0 {
		return pending
	}
	return err
}

// whyStuck diagnoses one unready pod now, because the run's namespace is about to be deleted.
func (r *run) whyStuck(ctx context.Context) string {
	var stuck *corev1.Pod
	err := r.eachPod(ctx, r.scope(), func(pod *corev1.Pod) {
		if stuck == nil && r.owns(pod) && !podstate.Ready(pod) && !podstate.Finished(pod) {
			stuck = pod
		}
	})
	if err != nil || stuck == nil {
		return ""
	}
	d, err := r.readiness.Diagnose(ctx, readiness.Ref{Kind: "Pod", Namespace: stuck.Namespace, Name: stuck.Name})
	if err != nil {
		return ""
	}
	return ": " + d.Root().String()
}

func (m *manifestRun) lastProgress() time.Time {
	return latest(m.tracker.lastMark(), m.observer.tracker.lastMark())
}

func (m *manifestRun) lastChange() time.Time {
	// A wait may be met before the pods are ready.
	if m.observer.hasWaits {
		return latest(m.observer.tracker.lastMark(), m.observer.lastChange())
	}
	return latest(m.lastProgress(), m.observer.lastChange())
}

// awaitAll returns once every object meets its waits, or is ready if it has none. Diagnosing readiness would take CPU
// from the cluster under test, so it is done only while nothing makes progress.
func (m *manifestRun) awaitAll(ctx context.Context) error {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for began := time.Now(); ; {
		progress := m.lastProgress()
		quiet := time.Since(latest(began, progress))
		awaited := m.tracker
		if m.observer.hasWaits {
			awaited = m.observer.tracker
		}
		seemsDone := awaited.count(ready)+awaited.count(gone) >= awaited.count(created)
		if quiet > quietTime && seemsDone || quiet > m.Grace {
			diagnosisBegan, cpuBefore := time.Now(), m.cpuTime()
			if done, err := m.diagnoseWhileQuiet(ctx, progress, latest(began, progress)); done || err != nil {
				if m.lastChange().Before(diagnosisBegan) {
					m.untimedCPU += m.cpuTime() - cpuBefore
				}
				return err
			}
		}
		m.Progress(fmt.Sprintf("%s: %d of %d ready", m.result.Workload, awaited.count(ready), awaited.count(created)))
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
		}
	}
}

// diagnoseWhileQuiet returns once the workload is done, has failed, or has made progress again.
func (m *manifestRun) diagnoseWhileQuiet(ctx context.Context, progress, quietSince time.Time) (done bool, _ error) {
	out := m.observer.outlook()
	if out.failure != nil || len(out.diagnosed) == 0 && out.unmet == "" {
		return true, out.failure
	}
	diagnosing, cancel := context.WithCancel(ctx)
	defer cancel()
	answer := make(chan error, 1)
	m.tracker.watches.Go(func() {
		_, err := m.readiness.WaitAll(diagnosing, readiness.Selection{Listed: out.diagnosed}, readiness.Options{Grace: m.Grace})
		answer <- err
	})
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for m.lastProgress().Equal(progress) {
		select {
		case err := <-answer:
			// An object may have met its wait, or have been deleted, in the meantime.
			if now := m.observer.outlook(); len(now.diagnosed) != len(out.diagnosed) {
				return false, nil
			} else if err != nil || now.unmet == "" {
				return true, err
			}
			answer = nil
		case <-ctx.Done():
			return false, context.Cause(ctx)
		case <-ticker.C:
		}
		quiet := time.Since(quietSince)
		if err := m.checkOversubscribed(ctx, quiet); err != nil {
			return false, err
		}
		if quiet > m.Patience {
			cancel()
			return false, fmt.Errorf("nothing has happened for %s: %s", m.Patience, describeStall(out.unmet, answer))
		}
	}
	return false, nil
}

// describeStall prefers a diagnosis that has a cause to the wait that is not met.
func describeStall(unmet string, answer <-chan error) string {
	if answer != nil {
		if late, ok := errors.AsType[*readiness.TimeoutError](<-answer); ok && len(late.Diagnosis.Findings) > 0 {
			if root := late.Diagnosis.Root(); root.Cause != "" || unmet == "" {
				return root.String()
			}
		}
	}
	return cmp.Or(unmet, "the cluster has not answered")
}
