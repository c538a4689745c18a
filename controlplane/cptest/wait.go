package cptest

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/controlplane/readiness"
)

// WaitReady returns once the object is ready. It fails the test early, with the
// cause, if nothing in the cluster is going to make it so.
func (c *Cluster) WaitReady(object string) {
	c.t.Helper()
	if err := c.TryWaitReady(object); err != nil {
		c.t.Fatalf("%s%s", err, c.failureReport(object, false))
	}
}

// TryWaitReady is WaitReady for a test that expects a failure: it returns a
// *readiness.BlockedError or a *readiness.TimeoutError.
func (c *Cluster) TryWaitReady(object string) error {
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	return c.withReadiness(object, func(client *readiness.Client, ref readiness.Ref) error {
		return client.Wait(ctx, ref, readiness.Options{Grace: c.grace})
	})
}

func (c *Cluster) withReadiness(object string, use func(*readiness.Client, readiness.Ref) error) error {
	ref, err := readiness.ParseRef(c.namespace, object)
	if err != nil {
		return err
	}
	client, err := readiness.New(c.observer)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client, ref)
}

// Await returns the object once it exists and meets the condition. T is a pointer
// to its Go type, which may be that of a custom resource.
func Await[T runtime.Object](c *Cluster, object string, condition func(T) bool) (result T) {
	c.t.Helper()
	c.await(object, "meet the condition", func(obj *unstructured.Unstructured) (bool, error) {
		if obj == nil {
			return false, nil
		}
		result = reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, result); err != nil {
			return false, err
		}
		return condition(result), nil
	})
	return result
}

// AwaitGone returns once the object does not exist.
func (c *Cluster) AwaitGone(object string) {
	c.t.Helper()
	c.await(object, "go", func(obj *unstructured.Unstructured) (bool, error) { return obj == nil, nil })
}

// await shows done each state of the object, with nil for its absence.
func (c *Cluster) await(object, goal string, done func(*unstructured.Unstructured) (bool, error)) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	found, err := c.find(object)
	if err != nil {
		c.t.Fatal(err)
	}
	_, err = watchtools.UntilWithSync(ctx, found.listWatch(), &unstructured.Unstructured{}, func(store cache.Store) (bool, error) {
		if len(store.List()) > 0 {
			return false, nil
		}
		return done(nil)
	}, func(event watch.Event) (bool, error) {
		if event.Type == watch.Deleted {
			return done(nil)
		}
		return done(event.Object.(*unstructured.Unstructured))
	})
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("%s did not %s within %s", object, goal, c.timeout)
	}
	if err != nil {
		c.t.Fatalf("%s%s", err, c.failureReport(object, true))
	}
}

// Settle returns once the built-in components have nothing left to do.
//
// In a bubble it also waits for the test's own controllers, which takes at least a second on the bubble's clock.
// Outside a bubble it cannot see them: one may not even have got its watch event yet. Use WaitQuiet there.
func (c *Cluster) Settle() {
	c.t.Helper()
	if c.bubble != nil {
		c.settleBubble()
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), max(c.timeout, operationTimeout))
	defer cancel()
	if err := c.cluster.Settle(ctx); err != nil {
		c.t.Fatalf("the cluster did not settle (%v): something keeps writing, or a webhook does not answer%s", err, c.events("", nil))
	}
}

// WaitQuiet is Settle, and also waits until no client has written anything but Leases and Events for a period. Outside
// a bubble that is wall time, so it misses a controller that is slower than the period, as on a busy machine.
func (c *Cluster) WaitQuiet(period time.Duration) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), period+c.timeout)
	defer cancel()
	if err := c.cluster.WaitQuiet(ctx, period); err != nil {
		c.t.Fatalf("the API was not quiet for %s (%v)%s", period, err, c.historyReport(control.Query{}))
	}
}
