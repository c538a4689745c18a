package main

import (
	"os"
	"syscall"
)

func ownSession() *syscall.SysProcAttr {
	const detachedProcess = 0x8
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP | detachedProcess}
}

// terminate kills, since a process without a console takes no signal. Every acknowledged write is on disk by then.
func terminate(process *os.Process) error { return process.Kill() }
