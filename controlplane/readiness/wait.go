package readiness

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// DefaultGrace is the default of Options.Grace.
const DefaultGrace = time.Second

// Options tune a wait. Its context sets its deadline.
type Options struct {
	// Grace is how long one cause must block before the wait gives up, in wall time. Raise it if your own controller is
	// about to create what is missing. Zero means DefaultGrace, and a negative value means no grace period.
	Grace time.Duration
	// Progress, if set, is called with each diagnosis that differs from the one before.
	Progress func(Diagnosis)
}

// BlockedError says that nothing in the cluster is going to make the object ready.
type BlockedError struct{ Diagnosis Diagnosis }

// Cause returns the root cause of the diagnosis.
func (e *BlockedError) Cause() Cause { return e.Diagnosis.Root().Cause }

func (e *BlockedError) Error() string { return "blocked: " + e.Diagnosis.summary() }

// TimeoutError says that the context ended first, and wraps its error.
type TimeoutError struct {
	// Diagnosis is the last diagnosis before the timeout. It has no findings if there was none.
	Diagnosis Diagnosis
	Err       error
}

func (e *TimeoutError) Error() string {
	if len(e.Diagnosis.Findings) == 0 {
		return fmt.Sprintf("stopped waiting (%v)", e.Err)
	}
	return fmt.Sprintf("stopped waiting (%v): %s", e.Err, e.Diagnosis.summary())
}

func (e *TimeoutError) Unwrap() error { return e.Err }

func (d Diagnosis) summary() string {
	root := d.Root()
	text := root.String()
	if len(d.Findings) > 0 && d.Findings[0].Object != root.Object {
		text = fmt.Sprintf("%s waits for %s", d.Findings[0].Object, root)
	}
	if d.Hint != "" {
		text += ". " + d.Hint
	}
	return text
}

// Wait returns nil once the object is Ready, a *BlockedError once one cause has blocked it for the grace period, and a
// *TimeoutError when ctx ends.
func (c *Client) Wait(ctx context.Context, ref Ref, options Options) error {
	s, err := c.resolve(ctx, ref)
	if err != nil {
		return err
	}
	return c.until(ctx, options, s.diagnose)
}

// diagnoseFunc computes a diagnosis. It returns an error only if the subject itself cannot be read.
type diagnoseFunc func(*view) (Diagnosis, error)

func (s subject) diagnose(v *view) (Diagnosis, error) {
	obj := get[object](v, s.resource, s.Namespace, s.Name)
	switch {
	case v.failure != nil:
		return Diagnosis{}, v.failure
	case obj == nil:
		return v.notFound(s.Ref), nil
	}
	return v.withBehaviors(s.resource, obj, v.subject(obj)), nil
}

// run calls j. If a read failed and the result is not Ready, it returns Unreadable instead, so a read error never makes
// an object Blocked.
func (v *view) run(j diagnoseFunc) (Diagnosis, error) {
	d, err := j(v)
	if err == nil && v.failure != nil && d.State != Ready {
		first := d.Findings[0]
		d = newDiagnosis(Progressing, first.Object, Unreadable, "is not ready, and the cause is hidden: %v", v.failure)
	}
	return d, err
}

func (c *Client) once(ctx context.Context, j diagnoseFunc) (Diagnosis, error) {
	return (&view{ctx: ctx, client: c, sources: map[query]*source{}}).run(j)
}

func (c *Client) until(ctx context.Context, options Options, j diagnoseFunc) error {
	v := &view{ctx: ctx, client: c, sources: map[query]*source{}, changed: make(chan struct{}, 1)}
	defer v.close()
	var (
		last         Diagnosis
		graceEnds    time.Time
		retry, grace <-chan time.Time
	)
	for failedToo := false; ; {
		v.prune(failedToo)
		d, err := v.run(j)
		if err == nil && d.State == Blocked && sameRoot(d, last) && !time.Now().Before(graceEnds) {
			// Watches of different resources can lag behind each other, so confirm with fresh lists before giving up.
			if d, err = c.once(ctx, j); err == nil && d.State == Blocked && sameRoot(d, last) {
				return &BlockedError{d}
			}
		}
		switch {
		case err == nil && d.State == Ready:
			options.report(last, d)
			return nil
		case ctx.Err() != nil:
			return &TimeoutError{last, context.Cause(ctx)}
		case err != nil && !transient(err, len(last.Findings) > 0):
			return err
		case err == nil:
			if d.State == Blocked && !sameRoot(d, last) {
				wait := cmp.Or(options.Grace, DefaultGrace)
				graceEnds, grace = time.Now().Add(wait), time.After(wait)
			}
			options.report(last, d)
			last = d
		}
		if retry == nil && (err != nil || v.failure != nil || v.sawUnreadable || v.incomplete()) {
			retry = time.After(retryPause)
		}
		failedToo = false
		select {
		case <-ctx.Done():
			return &TimeoutError{last, context.Cause(ctx)}
		case <-v.changed:
		case <-grace:
		case <-retry:
			retry, failedToo = nil, true
		}
	}
}

func sameRoot(d, last Diagnosis) bool {
	return d.State == last.State && d.Root().Object == last.Root().Object && d.Root().Cause == last.Root().Cause
}

func (o Options) report(last, d Diagnosis) {
	if o.Progress != nil && (d.State != last.State || !slices.Equal(d.Findings, last.Findings)) {
		o.Progress(d)
	}
}
