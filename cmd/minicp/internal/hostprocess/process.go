package hostprocess

import (
	"io"
	"os"
	"os/exec"
	"syscall"
)

// process is a command with all its children, so that a signal also reaches the program that `go run` has built.
type process struct {
	*os.Process
	// exited gets the exit code, as a shell would give it.
	exited chan int
}

func startProcess(command *exec.Cmd, stdin io.Reader) (*process, error) {
	command.SysProcAttr, command.WaitDelay = ownGroup(), stopGrace
	// A process outside the terminal's foreground group may not read the terminal itself.
	input, err := command.StdinPipe()
	if err != nil {
		return nil, err
	} else if err := command.Start(); err != nil {
		return nil, err
	}
	go func() {
		_, _ = io.Copy(input, stdin)
		_ = input.Close()
	}()
	p := &process{command.Process, make(chan int, 1)}
	go func() {
		// The state says all that matters of an error.
		_ = command.Wait()
		p.signal(os.Kill)
		if status := command.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
			p.exited <- signalCode(status.Signal())
		} else {
			p.exited <- status.ExitStatus()
		}
	}()
	return p, nil
}

func signalCode(signal os.Signal) int { return 128 + int(signal.(syscall.Signal)) }
