package reconcile

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// maxBatch is the most writes of one plan that are in flight together.
const maxBatch = 128

// Execute makes a plan's writes and records its events. It returns the first
// error, as the server gave it.
func (e Env) Execute(ctx context.Context, plan Plan) error {
	for _, step := range plan.Steps {
		if err := e.slowStart(ctx, step.Writes); err != nil {
			if plan.OnFailure != nil && ctx.Err() == nil {
				// The retry that err causes makes up for a failure to report it.
				_ = e.Execute(ctx, plan.OnFailure(err))
			}
			return err
		}
		for _, event := range step.Events {
			e.Record(event)
		}
	}
	return nil
}

// slowStart makes writes in batches of 1, 2, 4, ..., and stops after a batch in
// which one was refused: a quota then costs a few requests, not thousands. A
// write that merely lost a race holds up no other.
func (e Env) slowStart(ctx context.Context, writes []Write) (passed error) {
	for size := 1; len(writes) > 0; size = min(2*size, maxBatch) {
		batch := writes[:min(size, len(writes))]
		writes = writes[len(batch):]
		errs := make([]error, len(batch))
		var others sync.WaitGroup
		for i := 1; i < len(batch); i++ {
			others.Go(func() { errs[i] = guarded(func() error { return e.write(ctx, batch[i]) }) })
		}
		errs[0] = guarded(func() error { return e.write(ctx, batch[0]) })
		others.Wait()
		for i, err := range errs {
			if err == nil {
				continue
			}
			if !batch[i].Isolated && (!IsStale(err) || batch[i].Verb == VerbCreate) {
				return err
			}
			if passed == nil || IsStale(passed) {
				passed = err
			}
		}
	}
	return passed
}

func (e Env) write(ctx context.Context, w Write) error {
	for _, first := range w.First {
		if err := e.write(ctx, first); err != nil {
			return err
		}
	}
	result, err := e.request(ctx, w)
	if w.Verb == VerbDelete && apierrors.IsNotFound(err) {
		return nil
	}
	if w.Report != nil && ctx.Err() == nil {
		if event := w.Report(result, err); event.Reason != "" {
			e.Record(event)
		}
	}
	return err
}

func (e Env) request(ctx context.Context, w Write) (Object, error) {
	if w.IfLive != nil {
		live, err := e.API.Get(ctx, w.IfLive)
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
		return e.API.Create(ctx, w.Object)
	case w.Verb == VerbUpdate:
		return e.API.Update(ctx, w.Object, w.Subresource)
	default:
		return w.Object, e.API.Delete(ctx, w.Object, w.Options)
	}
}
