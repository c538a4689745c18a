package controlapi

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/minicp-dev/minicp/controlplane/control"
)

var clockColumns = []column[*control.Clock]{
	{"Now", func(c *control.Clock) string { return c.Status.Now.UTC().Format(time.RFC3339) }},
	{"Offset", func(c *control.Clock) string { return c.Status.Offset.Round(time.Second).String() }},
}

func (c Cluster) readClock() control.ClockStatus {
	return control.ClockStatus{Now: metav1.NewMicroTime(c.Clock.Now()), Offset: metav1.Duration{Duration: c.Clock.Offset()}}
}

func (c Cluster) clocks() []*control.Clock {
	return []*control.Clock{{ObjectMeta: metav1.ObjectMeta{Name: control.ClockName}, Status: c.readClock()}}
}

func (c Cluster) advance(ctx context.Context, obj *control.Advance, dryRun bool) (err error) {
	d, problem := duration("duration", obj.Spec.Duration)
	if obj.Spec.Duration == "" {
		problem = field.Required(field.NewPath("spec", "duration"), "")
	}
	if problem != nil {
		return invalid(obj, problem)
	}
	if !dryRun {
		err = c.Advance(ctx, d)
	}
	obj.Status = c.readClock()
	return err
}

func (c Cluster) settle(ctx context.Context, obj *control.Settle, _ bool) error {
	quiet, problem := duration("quietFor", obj.Spec.QuietFor)
	if problem != nil {
		return invalid(obj, problem)
	}
	err := c.Settle(ctx, quiet)
	obj.Status = c.readClock()
	return err
}
