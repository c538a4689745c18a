// Package stopsignal has the Linux signals that may stop a container.
package stopsignal

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/features"
)

// Number is a signal's number on Linux, whatever the host is.
type Number int

// The signals that have a meaning of their own to a kubelet.
const (
	Kill Number = 9
	Term Number = 15
)

// ExitCode is that of a process which the signal has ended.
func (n Number) ExitCode() int { return 128 + int(n) }

var numbers = sync.OnceValue(func() map[corev1.Signal]Number {
	const firstRealTime, lastRealTime = 34, 64
	byName := map[corev1.Signal]Number{corev1.SIGIOT: 6, corev1.SIGCLD: 17, corev1.SIGPOLL: 29, corev1.SIGRTMIN: firstRealTime, corev1.SIGRTMAX: lastRealTime}
	for i, name := range strings.Fields(`HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT
		CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`) {
		byName[corev1.Signal("SIG"+name)] = Number(i + 1)
	}
	for n := 1; n <= 15; n++ {
		byName[corev1.Signal("SIGRTMIN+"+strconv.Itoa(n))] = Number(firstRealTime + n)
	}
	for n := 1; n <= 14; n++ {
		byName[corev1.Signal("SIGRTMAX-"+strconv.Itoa(n))] = Number(lastRealTime - n)
	}
	return byName
})

// Names lists the signals in order of name.
func Names() []corev1.Signal { return slices.Sorted(maps.Keys(numbers())) }

// Parse reads a signal as a shell does: SIGINT, int or 2. It returns zero for anything else.
func Parse(text string) Number {
	if n, err := strconv.Atoi(text); err == nil {
		return Number(n)
	}
	return numbers()[corev1.Signal("SIG"+strings.TrimPrefix(strings.ToUpper(text), "SIG"))]
}

// Name returns the signal that stops a container.
func Name(c *corev1.Container) corev1.Signal {
	if c.Lifecycle != nil && c.Lifecycle.StopSignal != nil && features.Enabled(features.ContainerStopSignals) {
		return *c.Lifecycle.StopSignal
	}
	return corev1.SIGTERM
}

// Of returns the number of the signal that stops a container.
func Of(c *corev1.Container) Number {
	// An imported pod has not been validated.
	return cmp.Or(numbers()[Name(c)], Term)
}
