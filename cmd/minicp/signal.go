package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	// shutdownLimit is how long a command may take to end after a signal. No acknowledged write depends on a clean end.
	shutdownLimit = 4 * time.Second

	// finishesOnInterrupt annotates a command that has to leave another cluster in order. After
	// Ctrl-C it takes the time that it needs, since its user can press that again.
	finishesOnInterrupt = "finishesOnInterrupt"
)

// signalContext ends at the first signal. The process ends at a second one, or after shutdownLimit.
func signalContext(patient bool) context.Context {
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
		if patient && first == os.Interrupt {
			limit = nil
		}
		select {
		case second := <-signals:
			os.Exit(128 + int(second.(syscall.Signal)))
		case <-limit:
			// Writing to standard error may be what is stuck.
			time.AfterFunc(100*time.Millisecond, func() { os.Exit(1) })
			fmt.Fprintf(os.Stderr, "minicp: still not stopped %s after the signal: exiting now\n", shutdownLimit)
		}
	}()
	return ctx
}
