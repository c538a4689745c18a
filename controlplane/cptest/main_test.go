package cptest_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/internal/mutation"
)

func TestMain(m *testing.M) {
	mutation.Detect(true)
	cptest.Quiet()
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("k8s.io/klog/v2.(*flushDaemon).run.func1"))
}

// recorder stands in for a test, and keeps its failure.
type recorder struct {
	testing.TB
	failure  string
	cleanups []func()
}

func (*recorder) Helper() {}

func (*recorder) Logf(string, ...any) {}

func (r *recorder) Failed() bool { return r.failure != "" }

func (r *recorder) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

func (r *recorder) Errorf(format string, args ...any) { r.failure += fmt.Sprintf(format, args...) }

func (r *recorder) Fatal(args ...any) { r.Fatalf("%s", fmt.Sprint(args...)) }

func (r *recorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

// failureOf runs test as a test, and returns what it failed with.
func failureOf(test func(testing.TB)) string {
	r, done := &recorder{}, make(chan struct{})
	go func() {
		defer close(done)
		test(r)
	}()
	<-done
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	return r.failure
}

// inTest gives an example the t that it would have in a test.
func inTest(test func(testing.TB)) { fmt.Print(failureOf(test)) }
