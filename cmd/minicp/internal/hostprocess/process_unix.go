//go:build unix

package hostprocess

import (
	"os"
	"syscall"
)

// Signals are those that a caller should pass on.
var Signals = []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGPIPE}

func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// signal does nothing if the group has ended.
func (p *process) signal(signal os.Signal) { _ = syscall.Kill(-p.Pid, signal.(syscall.Signal)) }
