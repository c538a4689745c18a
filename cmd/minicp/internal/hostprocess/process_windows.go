package hostprocess

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// Signals are those that a caller should pass on.
var Signals = []os.Signal{os.Interrupt, syscall.SIGTERM}

func ownGroup() *syscall.SysProcAttr { return nil }

// signal can only end the processes. The console gives them Ctrl-C itself.
func (p *process) signal(signal os.Signal) {
	if signal != os.Interrupt {
		_ = exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(p.Pid)).Run()
	}
}
