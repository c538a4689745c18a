package readiness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/internal/objectbehavior"
)

// Summary is how the objects of a Selection stood when a wait ended.
type Summary struct {
	// Objects has a diagnosis for each object that counts.
	Objects []Diagnosis `json:"objects"`
	// Hidden lists the resources that were left out because RBAC hides them.
	Hidden []string `json:"hidden,omitempty"`
}

// In returns the diagnoses of the objects that are in a state.
func (s Summary) In(state State) []Diagnosis {
	return slices.DeleteFunc(slices.Clone(s.Objects), func(d Diagnosis) bool { return d.State != state })
}

// WaitAll is Wait for many objects. It gives up once one of them is blocked, and all others are ready
// or stuck for a known cause. Its error is about the first of them, and the summary has them all.
// Options.Progress is not called.
func (c *Client) WaitAll(ctx context.Context, selection Selection, options Options) (Summary, error) {
	w := &groupWait{selection: selection}
	for i, ref := range slices.Concat(selection.Objects, selection.Listed) {
		s, err := c.resolve(ctx, ref)
		if err != nil {
			return Summary{}, err
		}
		if i < len(selection.Objects) {
			w.named = append(w.named, s)
		} else {
			w.listed = append(w.listed, s)
		}
	}
	for {
		var err error
		if w.scans, err = c.scans(ctx, selection); err == nil {
			err = c.until(ctx, Options{Grace: options.Grace}, w.diagnose)
		}
		if err != nil {
			return w.summary, w.describe(err)
		}
		// Watches can lag behind each other, so confirm with fresh lists.
		if d, err := c.once(ctx, w.diagnose); err == nil && d.State == Ready {
			return w.summary, nil
		}
	}
}

type groupWait struct {
	selection     Selection
	named, listed []subject
	scans         []scan
	summary       Summary
}

// describe replaces the combined diagnosis in an error by that of the first object that is not ready.
func (w *groupWait) describe(err error) error {
	var first Diagnosis
	if stuck := slices.Concat(w.summary.In(Blocked), w.summary.In(Progressing)); len(stuck) > 0 {
		first = stuck[0]
	}
	if blocked, ok := errors.AsType[*BlockedError](err); ok {
		blocked.Diagnosis = first
	} else if late, ok := errors.AsType[*TimeoutError](err); ok {
		late.Diagnosis = first
	}
	return err
}

// diagnose updates the summary, and combines it into one diagnosis. That one's root changes whenever any object's root
// does, so the grace period starts again.
func (w *groupWait) diagnose(v *view) (Diagnosis, error) {
	summary, err := w.summarize(v)
	if err != nil {
		return Diagnosis{}, err
	}
	w.summary = summary
	state, roots := Ready, strings.Builder{}
	for _, d := range slices.Concat(summary.In(Progressing), summary.In(Blocked)) {
		root := d.Root()
		if root.Cause == "" {
			return d, nil
		}
		state = d.State
		fmt.Fprintln(&roots, root.Object.Namespace, root.Object, root.Cause)
	}
	return newDiagnosis(state, Ref{Name: roots.String()}, "", ""), nil
}

func (w *groupWait) summarize(v *view) (summary Summary, _ error) {
	seen := sets.New[subject]()
	add := func(s subject, diagnose func() (Diagnosis, bool)) {
		if seen.Has(s) {
			return
		}
		seen.Insert(s)
		var counts bool
		d := v.ifReadable(s.Ref, func() (d Diagnosis) {
			d, counts = diagnose()
			return d
		})
		if counts {
			summary.Objects = append(summary.Objects, d)
		}
	}
	for i, s := range slices.Concat(w.named, w.listed) {
		var obj object
		if err := v.attempt(func() { obj = get[object](v, s.resource, s.Namespace, s.Name) }); err != nil {
			return summary, err
		}
		add(s, func() (d Diagnosis, _ bool) {
			switch {
			case obj == nil:
				return v.notFound(s.Ref), true
			case i < len(w.named):
				return v.withBehaviors(s.resource, obj, v.subject(obj)), true
			}
			d, _ = v.unnamed(s.resource, obj)
			return d, true
		})
	}
	for _, scan := range w.scans {
		if scan.onlyWithBehavior && !slices.ContainsFunc(v.behaviors().all, func(b *objectbehavior.ObjectBehavior) bool {
			return b.GroupResource() == scan.resource.GroupResource()
		}) {
			continue
		}
		var objects []object
		switch err := v.attempt(func() { objects = list[object](v, scan.query) }); {
		case err == nil || scan.optional && apierrors.IsNotFound(err):
		case !scan.optional:
			return summary, err
		case apierrors.IsForbidden(err):
			summary.Hidden = append(summary.Hidden, scan.resource.GroupResource().String())
		default:
			summary.Objects = append(summary.Objects, v.unreadable(Ref{Kind: scan.resource.GroupResource().String(), Name: "*"}, err))
		}
		for _, obj := range objects {
			add(subject{refOf(obj), scan.resource}, func() (Diagnosis, bool) { return w.found(v, scan, obj) })
		}
	}
	return summary, nil
}

// found diagnoses an object that a scan found, and tells whether it counts.
func (w *groupWait) found(v *view, scan scan, obj object) (_ Diagnosis, counts bool) {
	switch {
	case obj.GetDeletionTimestamp() != nil:
	case len(w.selection.Kinds) > 0:
		return v.withBehaviors(scan.resource, obj, v.subject(obj)), true
	case coveredByOwner(obj, w.selection), scan.resource == apiServices && obj.GetLabels()["kube-aggregator.kubernetes.io/automanaged"] != "":
	case !scan.onlyWithBehavior || len(v.behaviorsOf(scan.resource, obj)) > 0:
		return v.unnamed(scan.resource, obj)
	}
	return Diagnosis{State: Ready}, false
}
