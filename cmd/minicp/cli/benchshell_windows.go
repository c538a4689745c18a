package cli

import (
	"context"
	"os/exec"
	"strconv"
)

// shellCommand runs a line, and stops it with its children when ctx ends.
func shellCommand(ctx context.Context, line string) *exec.Cmd {
	command := exec.CommandContext(ctx, "cmd", "/C", line)
	command.Cancel = func() error {
		return exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(command.Process.Pid)).Run()
	}
	return command
}
