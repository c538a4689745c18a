//go:build unix

package cli

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

func TestSignalsEndAStuckProcess(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		signals []os.Signal
		codes   []int
	}{
		{[]os.Signal{syscall.SIGTERM}, []int{1}},
		// Two signals may be delivered in either order.
		{[]os.Signal{os.Interrupt, syscall.SIGTERM}, []int{130, 143}},
	} {
		pipe := filepath.Join(t.TempDir(), "pipe")
		if err := syscall.Mkfifo(pipe, 0o600); err != nil {
			t.Fatal(err)
		}
		p := launch(t, t.TempDir(), "--config", pipe)
		// This returns once the process has opened the pipe, which it then reads for ever.
		writer := must(os.OpenFile(pipe, os.O_WRONLY, 0))(t)
		for _, signal := range c.signals {
			if err := p.Process.Signal(signal); err != nil {
				t.Fatal(err)
			}
		}
		if err := errors.Join(p.Wait(), writer.Close()); !slices.Contains(c.codes, p.ProcessState.ExitCode()) {
			t.Errorf("after %v it ended with %v and %q", c.signals, err, p.stderr.String())
		}
	}
}
