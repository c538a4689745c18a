package containers

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/term"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

// Log is the log of one run of a container.
type Log struct {
	Entries []Entry
	// Dropped is how many entries came before these.
	Dropped int
	// Run identifies the run. Ended is set once it is over, so no entry will follow.
	Run   string
	Ended bool
	// More may follow when Changed is closed, at Next, or when the pod changes. Both may be zero.
	Changed <-chan struct{}
	Next    time.Time
	// Rest, if set, returns Entries and Dropped anew, also once the pod is gone.
	Rest func() ([]Entry, int)
}

// Log returns the log of a container's latest run, or of the one before. Its errors are those of a real kubelet.
func (r *Runtime) Log(pod *corev1.Pod, name string, previous bool) (Log, error) {
	c, err := findContainer(pod, name)
	if err != nil {
		return Log{}, err
	} else if c.status == nil {
		return Log{}, fmt.Errorf("container %q in pod %q is not available", name, pod.Name)
	}
	state := c.status.State
	if previous || state.Waiting != nil {
		state = c.status.LastTerminationState
	}
	switch ended := state.Terminated; {
	case state.Running != nil:
		if r.scriptOf(c).Live {
			// The status is written before the process starts. An error here leaves the log empty.
			_, _ = r.ensure(kube.KeyOf(pod), name)
		}
		return r.logOf(c, c.status.ContainerID, state.Running.StartedAt.Time, nil), nil
	case ended != nil && !ended.StartedAt.IsZero():
		return r.logOf(c, ended.ContainerID, ended.StartedAt.Time, ended), nil
	case previous:
		return Log{}, fmt.Errorf("previous terminated container %q in pod %q not found", name, pod.Name)
	case c.status.State.Waiting != nil:
		return Log{}, fmt.Errorf("container %q in pod %q is waiting to start: %s", name, pod.Name, c.status.State.Waiting.Reason)
	}
	return Log{}, fmt.Errorf("container %q in pod %q is terminated", name, pod.Name)
}

func (r *Runtime) logOf(c container, id string, started time.Time, ended *corev1.ContainerStateTerminated) Log {
	log, script := Log{Run: id, Ended: ended != nil}, r.scriptOf(c)
	var written []Entry
	r.mu.Lock()
	if box := r.sandboxes[c.pod.UID]; box != nil && box.runs[id] != nil {
		output := &box.runs[id].log
		written, log.Dropped, log.Changed = output.read()
		if box.runs[id].state.Started {
			log.Rest = func() ([]Entry, int) {
				entries, dropped, _ := output.read()
				return entries, dropped
			}
		}
	}
	r.mu.Unlock()
	if log.Rest != nil {
		log.Entries = written
		return log
	}
	add := func(at time.Time, text string, stderr bool) {
		for line := range strings.Lines(text) {
			log.Entries = append(log.Entries, Entry{At: at, Text: line, Stderr: stderr})
		}
	}
	if !script.Predicted {
		add(started, noteLine(fmt.Sprintf("simulated container %s started from image %s", c.spec.Name, c.status.Image)), true)
	}
	add(started, strings.Join(behaviorLines(script), ""), false)
	until := r.Env.Clock.Now()
	if ended != nil {
		// Stored times have whole seconds.
		until = ended.FinishedAt.Add(time.Second - 1)
	}
	for _, write := range script.Output {
		if at := started.Add(write.After); !at.After(until) {
			add(at, write.Text, write.Stderr)
		} else if log.Next.IsZero() {
			log.Next = at
		}
	}
	if log.Entries, log.Dropped = append(log.Entries, written...), 0; ended != nil && !script.Predicted {
		add(ended.FinishedAt.Time, noteLine(fmt.Sprintf("container exited with code %d (%s)", ended.ExitCode, ended.Reason)), true)
	}
	return log
}

// behaviorLines are the text of the log setting, and a note for each assumption.
func behaviorLines(script behavior.Script) (lines []string) {
	for line := range strings.Lines(script.Log) {
		lines = append(lines, term.EscapeExcept(strings.TrimRight(line, "\r\n"), "\t")+"\n")
	}
	for _, assumption := range script.Assumptions {
		lines = append(lines, noteLine(assumptionNote(assumption)))
	}
	return lines
}

func assumptionNote(a behavior.Assumption) string {
	switch a.Check {
	case 0:
		return "minicp does not have " + a.Missing + ", so the container has the default behavior"
	case behavior.PostStartHook, behavior.PreStopHook:
		return fmt.Sprintf("minicp does not have %s, so the %s hook is taken to succeed", a.Missing, a.Check)
	}
	return fmt.Sprintf("minicp does not have %s, so the %s probe is taken to pass", a.Missing, strings.ToLower(a.Check.String()))
}

// noteLine escapes control characters, so that a name cannot control the reader's terminal.
func noteLine(text string) string { return "[minicp] " + term.Escape(text) + "\n" }

func (r *run) note(text string) { r.log.add(noteLine(text), true) }

func (r *run) noteOnce(text string) {
	if entries, _, _ := r.log.read(); !slices.ContainsFunc(entries, func(e Entry) bool { return e.Text == noteLine(text) }) {
		r.note(text)
	}
}
