package shell

import (
	"context"
	"sync"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/stopsignal"
	"github.com/minicp-dev/minicp/kubeletsim/internal/thread"
)

// Signals delivers signals to a process. The zero value is ready, also before the process runs.
type Signals struct {
	mu   sync.Mutex
	main *thread.Thread
	kill context.CancelCauseFunc
	// traps has the main shell's actions.
	traps map[stopsignal.Number]string
	// pending is zero if no signal is.
	pending stopsignal.Number
	// interrupt ends an interactive shell's foreground command.
	interrupt context.CancelFunc
}

func (g *Signals) attach(main *thread.Thread, kill context.CancelCauseFunc) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.main, g.kill = main, kill; g.pending != 0 {
		kill(errTerminated)
	}
}

// Terminate sends SIGTERM.
func (g *Signals) Terminate() { g.Send(stopsignal.Term) }

// Send sends a signal. Without a trap it ends the process at once.
func (g *Signals) Send(signal stopsignal.Number) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pending = signal; g.main == nil {
		return
	}
	g.main.Wake()
	if _, trapped := g.traps[signal]; !trapped {
		g.kill(errTerminated)
	}
}

// Interrupt is Ctrl-C.
func (g *Signals) Interrupt() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.interrupt != nil {
		g.interrupt()
	} else if g.kill != nil {
		g.kill(errTerminated)
	}
}

func (g *Signals) onInterrupt(interrupt context.CancelFunc) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.interrupt = interrupt
}

// setTrap removes the trap if action is nil.
func (g *Signals) setTrap(signal stopsignal.Number, action *string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if action == nil {
		delete(g.traps, signal)
		return
	}
	if g.traps == nil {
		g.traps = map[stopsignal.Number]string{}
	}
	g.traps[signal] = *action
}

func (g *Signals) clearTraps() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.traps = nil
}

// due returns the action of a trap that has to run. With take it is then no longer due.
func (g *Signals) due(take bool) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	action, trapped := g.traps[g.pending]
	if trapped && take {
		g.pending = 0
	}
	return action
}

// mayBeTrapped tells whether a signal is ever sent to a container, and can be caught.
func mayBeTrapped(signal stopsignal.Number) bool {
	return signal == stopsignal.Term || signal > 0 && signal != stopsignal.Kill && features.Enabled(features.ContainerStopSignals)
}
