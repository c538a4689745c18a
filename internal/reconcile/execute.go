package reconcile

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/kube"
)

// maxBatch is the most writes of one plan that are in flight together.
const maxBatch = 128

// Execute sends a plan's writes and records its events. It returns the first error, unwrapped.
func Execute(ctx context.Context, env component.Env, plan Plan) error {
	for _, step := range plan.Steps {
		if err := slowStart(ctx, env, step.Writes); err != nil {
			if plan.OnFailure != nil && ctx.Err() == nil {
				// If reporting the failure fails too, the retry that err causes will report it.
				_ = Execute(ctx, env, plan.OnFailure(err))
			}
			return err
		}
		for _, event := range step.Events {
			env.Record(event)
		}
	}
	return nil
}

// slowStart sends writes in concurrent batches of 1, 2, 4 and so on, and stops after a batch in which a write was
// rejected. An update or delete that failed on a stale cache does not stop it.
//
// For example, if a quota allows 5 of 1,000 pods, the third batch fails after 1+2+4 = 7 requests in all.
func slowStart(ctx context.Context, env component.Env, writes []Write) (deferredErr error) {
	for size := 1; len(writes) > 0; size = min(2*size, maxBatch) {
		if env.Turns != nil {
			// A seeded cluster writes one at a time.
			size = 1
			env.Turns.Progress()
		}
		batch := writes[:min(size, len(writes))]
		writes = writes[len(batch):]
		errs := make([]error, len(batch))
		var others sync.WaitGroup
		for i := 1; i < len(batch); i++ {
			others.Go(func() { errs[i] = recoverPanic(func() error { return write(ctx, env, batch[i]) }) })
		}
		errs[0] = recoverPanic(func() error { return write(ctx, env, batch[0]) })
		others.Wait()
		for i, err := range errs {
			if err == nil {
				continue
			}
			if !batch[i].Isolated && (!kube.IsStale(err) || batch[i].Verb == VerbCreate) {
				return err
			}
			if deferredErr == nil || kube.IsStale(deferredErr) {
				deferredErr = err
			}
		}
	}
	return deferredErr
}

func write(ctx context.Context, env component.Env, w Write) error {
	for _, before := range w.Before {
		if err := write(ctx, env, before); err != nil {
			w.record(ctx, env, nil, &BeforeError{before, err})
			return err
		}
	}
	result, err := send(ctx, env, w)
	if w.Verb == VerbDelete && apierrors.IsNotFound(err) {
		return nil
	}
	w.record(ctx, env, result, err)
	return err
}

func (w Write) record(ctx context.Context, env component.Env, result kube.Object, err error) {
	if w.Event != nil && ctx.Err() == nil {
		if event := w.Event(result, err); event.Reason != "" {
			env.Record(event)
		}
	}
}

// BeforeError is what a write's Event gets if one of its Before has failed.
type BeforeError struct {
	Write Write
	error
}

func (e *BeforeError) Unwrap() error { return e.error }

func send(ctx context.Context, env component.Env, w Write) (kube.Object, error) {
	if w.IfLive != nil {
		live, err := env.API.Get(ctx, w.IfLive)
		if err != nil {
			return nil, err
		}
		if live.GetUID() != w.IfLive.GetUID() || live.GetDeletionTimestamp() != nil {
			return nil, apierrors.NewConflict(schema.GroupResource{}, live.GetName(), fmt.Errorf("deleted before %q", w))
		}
	}
	switch {
	case w.do != nil:
		return w.Object, w.do(ctx)
	case w.Verb == VerbCreate:
		return env.API.Create(ctx, w.Object)
	case w.Verb == VerbUpdate:
		return env.API.Update(ctx, w.Object, w.Subresource)
	default:
		return w.Object, env.API.Delete(ctx, w.Object, w.Options)
	}
}
