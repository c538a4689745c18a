//go:build unix

package cli

import (
	"os"
	"syscall"
)

func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func terminate(process *os.Process) error { return process.Signal(syscall.SIGTERM) }
