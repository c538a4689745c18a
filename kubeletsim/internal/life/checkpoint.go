package life

import (
	"time"
)

// Checkpoint is the state of a pod that its status does not hold. The zero value is always safe to use.
type Checkpoint struct {
	// NextSync is when the next timed transition is due.
	NextSync time.Time `json:"wake,omitzero"`
	// Stopping is when the containers were told to stop.
	Stopping time.Time `json:"stopping,omitzero"`
	// Failure is the status.reason that the pod gets once its containers have stopped.
	Failure string `json:"failure,omitempty"`
	// Sandbox is when the sandbox was created, for a pod with probes. Probe periods are counted from it.
	Sandbox time.Time `json:"sandbox,omitzero"`
	// Unmounted is the last FailedMount message, so that the event is not repeated.
	Unmounted  string                         `json:"unmounted,omitempty"`
	Containers map[string]ContainerCheckpoint `json:"containers,omitempty"`
}

// IsZero reports whether there is nothing to keep.
func (m Checkpoint) IsZero() bool {
	return m.NextSync.IsZero() && m.Stopping.IsZero() && m.Sandbox.IsZero() && m.Unmounted == "" && len(m.Containers) == 0
}

// ContainerCheckpoint is the state of one attempt of a container that its status does not hold.
type ContainerCheckpoint struct {
	// Of identifies the status that this checkpoint belongs to. If the status differs, the checkpoint is ignored, so a
	// replaced container inherits nothing.
	Of Identity `json:"of"`
	// Since is when the current run, wait or backoff began. Probe timelines are counted from it.
	Since time.Time `json:"since,omitzero"`
	// Next is when the run or the wait ends.
	Next time.Time `json:"next,omitzero"`
	// Backoff is how long the next restart waits, and PullBackoff the next pull.
	Backoff     time.Duration `json:"backoff,omitempty"`
	PullBackoff time.Duration `json:"pullBackoff,omitempty"`
	// Stop is set once the container has been told to stop.
	Stop Stop `json:"stop,omitzero"`
	// AwaitsPostStart is set while a live postStart hook runs.
	AwaitsPostStart bool `json:"awaitsPostStart,omitempty"`
	// StartedUp is when the container was seen to have started, which is when its readiness probe first runs.
	StartedUp time.Time `json:"startedUp,omitzero"`
	Startup   Probe     `json:"startup,omitzero"`
	Readiness Probe     `json:"readiness,omitzero"`
	Liveness  Probe     `json:"liveness,omitzero"`
}

// Identity is the part of a container's status that its checkpoint depends on.
type Identity struct {
	Attempt int32  `json:"attempt"`
	State   string `json:"state"`
	Started bool   `json:"started,omitempty"`
	Ready   bool   `json:"ready,omitempty"`
}

func (c *container) identity() Identity {
	id := Identity{Attempt: c.status.RestartCount, State: "Terminated", Started: c.started(), Ready: c.status.Ready}
	if c.running() {
		id.State = "Running"
	} else if waiting := c.status.State.Waiting; waiting != nil {
		id.State = waiting.Reason
	}
	return id
}

// needsCheckpoint is false for most containers, because their status holds all their state.
func (c *container) needsCheckpoint() bool {
	probed := c.spec.StartupProbe != nil || c.spec.ReadinessProbe != nil || c.spec.LivenessProbe != nil
	return !c.Next.IsZero() || c.AwaitsPostStart || c.status.State.Terminated == nil && (probed && c.running() || c.status.RestartCount > 0)
}
