package cli

import (
	"os"
	"syscall"
)

func ownSession() *syscall.SysProcAttr {
	const detachedProcess = 0x8
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP | detachedProcess}
}

// terminate kills the process, because a process without a console cannot receive a signal. Every acknowledged write is
// already on disk.
func terminate(process *os.Process) error { return process.Kill() }
