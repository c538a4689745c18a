package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// detachedVariable marks the background process of `up --detach`.
const detachedVariable = "MINICP_DETACHED"

func isDetached() bool { return os.Getenv(detachedVariable) != "" }

// detach runs the same command again in the background, and relays its output until it is ready or has failed.
func detach(command *cobra.Command) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.Command(self, os.Args[1:]...)
	child.Env, child.SysProcAttr, child.Stdin = append(os.Environ(), detachedVariable+"=1"), ownSession(), os.Stdin
	output, err := child.StdoutPipe()
	if err != nil {
		return err
	}
	child.Stderr = child.Stdout
	if err := child.Start(); err != nil {
		return err
	}
	// An interrupt reaches the cluster only until it is ready.
	defer context.AfterFunc(command.Context(), func() { _ = terminate(child.Process) })()
	var messages []string
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			break
		}
		if !strings.HasPrefix(line, readyPrefix) && !strings.HasPrefix(line, runningPrefix) {
			messages = append(messages, line)
			continue
		}
		command.PrintErr(strings.Join(messages, ""))
		_, err = fmt.Fprint(command.OutOrStdout(), line)
		return err
	}
	if err = child.Wait(); len(messages) > 0 {
		return errors.New(strings.TrimPrefix(strings.Join(messages, ""), "minicp: "))
	}
	return errors.Join(errors.New("the cluster stopped before it was ready"), err)
}

// outliveParent prepares the background process for its parent's exit. It ignores SIGPIPE, and sends crash output to
// the log.
func outliveParent(logFile string) {
	signal.Ignore(syscall.SIGPIPE)
	if file, err := os.OpenFile(logFile, os.O_WRONLY|os.O_APPEND, 0); err == nil {
		_ = debug.SetCrashOutput(file, debug.CrashOptions{})
		_ = file.Close()
	}
}
