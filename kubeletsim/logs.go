package kubeletsim

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/term"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/kubeletsim/internal/life"
)

// LogLine is one line of a container's simulated log.
type LogLine struct {
	At   time.Time
	Text string
}

// Log is the log of one run of a container.
type Log struct {
	Lines []LogLine
	// Run identifies the container's run. Ended is set once the run is over, so no line will follow.
	Run   string
	Ended bool
}

// ContainerLog returns the log of a container's latest run, or of the one before.
// Its errors are those of a real kubelet.
func ContainerLog(rules *behavior.Rules, pod *corev1.Pod, name string, previous bool) (log Log, err error) {
	err = fmt.Errorf("container %s is not valid for pod %s", name, pod.Name)
	life.VisitContainers(pod, func(spec *corev1.Container, role behavior.Role, status *corev1.ContainerStatus) {
		if spec.Name != name {
			return
		}
		if status == nil {
			err = fmt.Errorf("container %q in pod %q is not available", name, pod.Name)
			return
		}
		state := status.State
		if previous || state.Waiting != nil {
			state = status.LastTerminationState
		}
		switch {
		case state.Running != nil:
			log, err = Log{Run: status.ContainerID, Lines: startupLines(state.Running.StartedAt.Time, status, rules.Script(pod, spec, role))}, nil
		case state.Terminated != nil && !state.Terminated.StartedAt.IsZero():
			ended := state.Terminated
			log, err = Log{Run: ended.ContainerID, Ended: true, Lines: append(startupLines(ended.StartedAt.Time, status, rules.Script(pod, spec, role)),
				LogLine{ended.FinishedAt.Time, fmt.Sprintf("[minicp] container exited with code %d (%s)", ended.ExitCode, ended.Reason)})}, nil
		case previous:
			err = fmt.Errorf("previous terminated container %q in pod %q not found", name, pod.Name)
		case status.State.Waiting != nil:
			err = fmt.Errorf("container %q in pod %q is waiting to start: %s", name, pod.Name, status.State.Waiting.Reason)
		default:
			err = fmt.Errorf("container %q in pod %q is terminated", name, pod.Name)
		}
	})
	for i := range log.Lines {
		log.Lines[i].Text = printable(log.Lines[i].Text)
	}
	return log, err
}

func startupLines(at time.Time, status *corev1.ContainerStatus, script behavior.Script) []LogLine {
	lines := []LogLine{{at, fmt.Sprintf("[minicp] simulated container %s started from image %s", status.Name, status.Image)}}
	for line := range strings.Lines(script.Log) {
		lines = append(lines, LogLine{at, strings.TrimRight(line, "\r\n")})
	}
	return lines
}

// printable escapes control characters, so that a log cannot control the reader's terminal.
func printable(text string) string { return term.EscapeExcept(text, "\t") }
