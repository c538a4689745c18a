package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	// shutdownLimit is how long a command may take to exit after a signal. No acknowledged write depends on a clean
	// shutdown.
	shutdownLimit = 4 * time.Second

	// finishesOnInterrupt marks a command that must clean up on another cluster. After Ctrl-C it has no time limit,
	// since the user can press Ctrl-C again.
	finishesOnInterrupt = "finishesOnInterrupt"

	// passesSignalsOn marks a command that gives signals to a child, and ends when that does.
	passesSignalsOn = "passesSignalsOn"
)

// signalContext returns a context that the first signal cancels. The process exits on a second signal, or after
// shutdownLimit. With finishOnInterrupt, that limit does not apply after Ctrl-C.
func signalContext(finishOnInterrupt bool) context.Context {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		first := <-signals
		cancel(fmt.Errorf("%s signal received: %w", first, context.Canceled))
		limit := time.After(shutdownLimit)
		if finishOnInterrupt && first == os.Interrupt {
			limit = nil
		}
		select {
		case second := <-signals:
			os.Exit(128 + int(second.(syscall.Signal)))
		case <-limit:
			// Exit even if the write to stderr blocks.
			time.AfterFunc(100*time.Millisecond, func() { os.Exit(1) })
			fmt.Fprintf(os.Stderr, "minicp: still not stopped %s after the signal: exiting now\n", shutdownLimit)
		}
	}()
	return ctx
}
