package cptest

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/control"
)

// Scenario is a test of a controller that CrashAtEveryWrite can repeat.
type Scenario struct {
	// Config describes each run's cluster, unless Template is set.
	Config   controlplane.Config
	Template *Template
	// Setup, which is optional, runs first. It returns the controller's client configuration, or nil for the administrator's.
	Setup func(t *testing.T, cp *Cluster) *rest.Config
	// Controller runs the controller until ctx ends. It is called again after each crash, so it
	// must keep nothing in memory from one call to the next.
	Controller func(ctx context.Context, config *rest.Config) error
	// Run gives the controller its work. Settle follows it.
	Run func(t *testing.T, cp *Cluster)
	// Invariant returns an error if the end state is wrong.
	Invariant func(t *testing.T, cp *Cluster) error
}

// Crash is a way to stop the controller at one of its writes. It is started again at once.
type Crash string

// The crashes.
const (
	// CrashBefore stops it before the write is sent.
	CrashBefore Crash = "before"
	// CrashAfter stops it once the write has been made, without the response.
	CrashAfter Crash = "after"
	// CrashStale is CrashAfter, and the new controller's caches show the state before the write for some seconds.
	CrashStale Crash = "stale"
)

// CrashError is the first case in which a scenario's invariant failed.
type CrashError struct {
	// Write counts the controller's writes from 1, Leases and Events aside. Request is its method and path.
	Write   int
	Request string
	Crash   Crash
	// Test is the name of the case's subtest.
	Test string
	// Err is the invariant's error.
	Err error

	history string
}

func (e *CrashError) Error() string {
	how := map[Crash]string{CrashBefore: "just before", CrashAfter: "just after", CrashStale: "and a stale cache just after"}[e.Crash]
	return fmt.Sprintf("with a restart %s write %d (%s): %v%s\n\nto run this case alone: go test -run '^%s$'",
		how, e.Write, e.Request, e.Err, e.history, strings.ReplaceAll(regexp.QuoteMeta(e.Test), "/", "$/^"))
}

func (e *CrashError) Unwrap() error { return e.Err }

// CrashAtEveryWrite runs a scenario once to count the controller's writes. Then it runs it in a new bubble
// for each write and each Crash, as a subtest, and fails at the first case that breaks the invariant.
func CrashAtEveryWrite(t *testing.T, s Scenario) {
	t.Helper()
	if err := TryCrashAtEveryWrite(t, s); err != nil {
		t.Fatal(err)
	}
}

// TryCrashAtEveryWrite is CrashAtEveryWrite for a test that expects a failure: it returns a *CrashError.
func TryCrashAtEveryWrite(t *testing.T, s Scenario) error {
	t.Helper()
	if s.Controller == nil || s.Run == nil || s.Invariant == nil {
		t.Fatal("a Scenario needs a Controller, a Run and an Invariant")
	}
	plain := &crasher{}
	if failure := s.runOnce(t, plain); failure != nil {
		t.Fatalf("the invariant fails without any crash: %v%s", failure.Err, failure.history)
	} else if plain.writes == 0 {
		t.Fatal("the controller wrote nothing: does it use the client configuration that it is given?")
	}
	for write := 1; write <= plain.writes; write++ {
		for _, crash := range []Crash{CrashBefore, CrashAfter, CrashStale} {
			var failure *CrashError
			if !t.Run(fmt.Sprintf("write-%d-%s", write, crash), func(t *testing.T) { failure = s.runOnce(t, &crasher{at: write, crash: crash}) }) {
				t.FailNow()
			}
			if failure != nil {
				return failure
			}
		}
	}
	return nil
}

func (s Scenario) runOnce(t *testing.T, c *crasher) (failure *CrashError) {
	t.Helper()
	test := func(t *testing.T, cp *Cluster) {
		var config *rest.Config
		if s.Setup != nil {
			config = s.Setup(t, cp)
		}
		c.cluster = cp
		var running sync.WaitGroup
		running.Go(func() { c.supervise(t, cmp.Or(config, cp.RESTConfig()), s.Controller) })
		t.Cleanup(running.Wait)
		s.Run(t, cp)
		cp.Settle()
		if err := s.Invariant(t, cp); err != nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			writes, _ := cp.cluster.History(control.Query{})
			writes = slices.DeleteFunc(writes, func(w control.Write) bool { return w.IsRoutine() || !cp.bubble.loops.isClient(w.User) })
			failure = &CrashError{Write: c.at, Request: c.request, Crash: c.crash, Test: t.Name(), Err: err, history: writesSection(writes)}
		}
	}
	if s.Template != nil {
		s.Template.Bubble(t, test)
	} else {
		Bubble(t, s.Config, test)
	}
	return failure
}
