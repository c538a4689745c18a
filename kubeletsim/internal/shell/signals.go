package shell

import (
	"context"
	"sync"

	"github.com/minicp-dev/minicp/kubeletsim/internal/thread"
)

// Signals delivers signals to a process. The zero value is ready, also before the process runs.
type Signals struct {
	mu   sync.Mutex
	main *thread.Thread
	kill context.CancelCauseFunc
	// trap is the main shell's action for SIGTERM, or nil.
	trap    *string
	pending bool
	// interrupt ends an interactive shell's foreground command.
	interrupt context.CancelFunc
}

func (g *Signals) attach(main *thread.Thread, kill context.CancelCauseFunc) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.main, g.kill = main, kill; g.pending {
		kill(errTerminated)
	}
}

// Terminate sends SIGTERM. Without a trap it ends the process at once.
func (g *Signals) Terminate() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pending = true; g.main == nil {
		return
	}
	if g.main.Wake(); g.trap == nil {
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

func (g *Signals) setTrap(action *string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.trap = action
}

// due returns the action of a trap that has to run. With take it is then no longer due.
func (g *Signals) due(take bool) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.pending || g.trap == nil {
		return ""
	}
	g.pending = !take
	return *g.trap
}
