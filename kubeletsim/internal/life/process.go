package life

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

// Runtime runs the containers that have a script or a program, and the probes and hooks that cannot be predicted.
// Step asks for that in its output's tasks, and reads the results here.
type Runtime interface {
	// Process returns the state of one run of a container.
	Process(pod *corev1.Pod, container, id string) Process
}

// Process is what is known of one run of a container.
type Process struct {
	Started bool
	// Ended is when the process exited, was ended by its signal, or reached something that minicp lacks.
	Ended              time.Time
	ExitCode           int32
	Signalled, Assumed bool
	// Message is the content of the termination message's file, and Output the end of the log.
	Message, Output string
	// Results has the latest result of each check that was run. Those in AssumedChecks are taken to pass.
	Results       map[behavior.Check]Result
	AssumedChecks behavior.Check
	// OnHost says that minicp run executes this run. Superseded says that it waits to execute the next.
	OnHost, Superseded bool
}

// Result is the outcome of a probe or a hook.
type Result struct {
	// Due is that of the task.
	Due, At time.Time
	// Failure is empty if it passed.
	Failure string
}

// Task is something for the runtime to do, once the status has been written. Steps repeat a task until its result is there.
type Task struct {
	Container, ID string
	// Check, if set, is run for the time Due. Otherwise the process is started and, with Terminate, sent SIGTERM.
	Check     behavior.Check
	Due       time.Time
	Terminate bool
}

// observe gives a container its script and the state of its process.
func (p *pod) observe(c *container) {
	c.script = p.Rules.Script(p.Pod, c.spec, c.role)
	if p.Runtime == nil || c.status.ContainerID == "" {
		return
	}
	if c.process = p.Runtime.Process(p.Pod, c.spec.Name, c.status.ContainerID); c.process.OnHost {
		c.script.OnHost()
	}
	c.script.Checks &^= c.process.AssumedChecks
	if c.script.Live && c.process.Assumed {
		c.script.Assume(c.process.Ended.Sub(c.Since))
	}
}

func (p *pod) request(c *container, task Task) {
	task.Container, task.ID = c.spec.Name, c.status.ContainerID
	if !slices.Contains(p.out.Tasks, task) {
		p.out.Tasks = append(p.out.Tasks, task)
	}
}

// result returns the outcome of a check that was due at some time, or asks for it.
func (p *pod) result(c *container, check behavior.Check, due time.Time) (_ Result, done bool) {
	result, done := c.process.Results[check]
	if done = done && result.Due.Equal(due); !done {
		p.request(c, Task{Check: check, Due: due})
	}
	return result, done
}

// drive runs a running container's live hooks, and starts or signals its process. It is not signalled before signalAt.
func (p *pod) drive(c *container, signalAt time.Time) {
	if c.script.Live && !c.process.Started {
		p.request(c, Task{})
	}
	if c.signalDue = (time.Time{}); c.Stop.Cause == "" {
		p.finishPostStart(c)
		return
	}
	if c.awaitsPreStop() {
		result, done := p.result(c, behavior.PreStopHook, c.Stop.At)
		if !done {
			return
		} else if c.Stop.HookEnded = result.At; result.Failure != "" {
			p.event(c, corev1.EventTypeWarning, "FailedPreStopHook", "PreStopHook failed")
		}
	}
	switch due := c.signalTime(signalAt); {
	case !c.script.Live || !c.process.Ended.IsZero():
	case due.After(p.at):
		c.signalDue = due
	default:
		p.request(c, Task{Terminate: true})
	}
}

func (c *container) awaitsPreStop() bool {
	return c.script.Checks&behavior.PreStopHook != 0 && c.Stop.HookEnded.IsZero()
}

// finishPostStart keeps a container from counting as started until its live hook has passed.
func (p *pod) finishPostStart(c *container) {
	if !c.AwaitsPostStart {
		return
	}
	if c.script.Checks&behavior.PostStartHook != 0 {
		result, done := p.result(c, behavior.PostStartHook, c.Since)
		if !done {
			return
		} else if result.Failure != "" {
			p.event(c, corev1.EventTypeWarning, "FailedPostStartHook", "PostStartHook failed")
			p.stop(c, probeFailed, nil, "FailedPostStartHook")
			return
		}
	}
	c.AwaitsPostStart = false
	p.beginProbes(c)
	p.markChanged()
}

// terminationMessage is that of a container that ran for so long.
func (c *container) terminationMessage(code int32, ran time.Duration) string {
	const maxLines, maxBytes = 80, 2048
	if c.process.Message != "" || code == 0 || c.spec.TerminationMessagePolicy != corev1.TerminationMessageFallbackToLogsOnError {
		return c.process.Message
	}
	log := c.process.Output
	for _, write := range c.script.Output {
		if write.After <= ran {
			log += write.Text
		}
	}
	lines := slices.Collect(strings.Lines(log[max(len(log)-maxBytes, 0):]))
	return strings.ToValidUTF8(strings.Join(lines[max(len(lines)-maxLines, 0):], ""), "")
}
