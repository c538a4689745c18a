// Package event declares Event, which two API groups serve from one store.
package event

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// Events declares the core group's Event, the type that is stored.
func Events() registry.Declaration {
	kind := common()
	kind.GroupVersion, kind.Validate = corev1.SchemeGroupVersion, commonValidator("reportingComponent")
	return kind
}

// EventsV1 declares the Event of events.k8s.io, which has stricter rules.
func EventsV1() registry.Declaration {
	kind := common()
	kind.GroupVersion, kind.Name, kind.AnyFinalizer = eventsv1.SchemeGroupVersion, nil, false
	kind.Validate, kind.ValidateCreate, kind.ValidateUpdate = commonValidator("reportingController"), validateCreate, validateUpdate
	return registry.View[*corev1.Event]{Of: corev1.Resource("events"), Kind: kind, Register: register}
}

func common() registry.Kind[*corev1.Event] {
	type T = *corev1.Event
	source := func(e T) string { return cmp.Or(e.Source.Component, e.ReportingController) }
	firstSeen := func(e T) time.Time { return cmp.Or(e.FirstTimestamp.Time, e.EventTime.Time) }
	return registry.Kind[T]{
		Plural: "events", ShortNames: []string{"ev"}, Namespaced: true,
		Name: check.PathSegmentName, AnyFinalizer: true, CreateOnUpdate: true, TTL: time.Hour, GarbageCollectionPolicy: rest.Unsupported,
		Fields: map[string]func(T) string{
			"involvedObject.kind":            func(e T) string { return e.InvolvedObject.Kind },
			"involvedObject.namespace":       func(e T) string { return e.InvolvedObject.Namespace },
			"involvedObject.name":            func(e T) string { return e.InvolvedObject.Name },
			"involvedObject.uid":             func(e T) string { return string(e.InvolvedObject.UID) },
			"involvedObject.apiVersion":      func(e T) string { return e.InvolvedObject.APIVersion },
			"involvedObject.resourceVersion": func(e T) string { return e.InvolvedObject.ResourceVersion },
			"involvedObject.fieldPath":       func(e T) string { return e.InvolvedObject.FieldPath },
			"reason":                         func(e T) string { return e.Reason },
			"reportingComponent":             func(e T) string { return e.ReportingController },
			"source":                         source,
			"type":                           func(e T) string { return e.Type },
		},
		Columns: []registry.Column[T]{
			registry.Timed("Last Seen", func(now time.Time, e T) string {
				if e.Series != nil {
					return registry.Since(now, e.Series.LastObservedTime.Time)
				}
				return registry.Since(now, cmp.Or(e.LastTimestamp.Time, firstSeen(e)))
			}),
			registry.Text("Type", func(e T) string { return e.Type }),
			registry.Text("Reason", func(e T) string { return e.Reason }),
			registry.Text("Object", func(e T) string {
				return strings.TrimSuffix(strings.ToLower(e.InvolvedObject.Kind)+"/"+e.InvolvedObject.Name, "/")
			}),
			registry.Text("Subobject", func(e T) string { return e.InvolvedObject.FieldPath }).Wide(),
			registry.Text("Source", func(e T) string {
				return strings.TrimSuffix(source(e)+", "+cmp.Or(e.Source.Host, e.ReportingInstance), ", ")
			}).Wide(),
			registry.Text("Message", func(e T) string { return strings.TrimSpace(e.Message) }),
			registry.Timed("First Seen", func(now time.Time, e T) string { return registry.Since(now, firstSeen(e)) }).Wide(),
			registry.Number("Count", func(e T) int32 {
				if e.Series != nil {
					return e.Series.Count
				}
				return cmp.Or(e.Count, 1)
			}).Typed("string").Wide(),
			registry.Name[T]().Wide(),
		},
	}
}

// commonValidator returns the checks that both groups share, which differ in the name of one field.
func commonValidator(controllerField string) func(*check.Field, *corev1.Event) {
	return func(root *check.Field, e *corev1.Event) { validateCommon(root, e, controllerField) }
}

func validateCommon(root *check.Field, e *corev1.Event, controllerField string) {
	about, modern := e.InvolvedObject.Namespace, !e.EventTime.IsZero()
	elsewhere := cmp.Or(about, metav1.NamespaceDefault) != e.Namespace
	if modern {
		elsewhere = about == "" && elsewhere && e.Namespace != metav1.NamespaceSystem
	}
	if elsewhere {
		root.At("involvedObject.namespace").Invalid(about, "does not match event.namespace")
	}
	if !modern {
		return
	}
	bounded := func(f *check.Field, text string, limit int) {
		if len(text) > limit {
			f.Invalid("", fmt.Sprintf("can have at most %d characters", limit))
		}
	}
	root.At(controllerField).Require(e.ReportingController)
	root.At(controllerField).Is(e.ReportingController, check.LabelKey)
	for _, short := range [...][2]string{{"reportingInstance", e.ReportingInstance}, {"action", e.Action}, {"reason", e.Reason}} {
		root.At(short[0]).Require(short[1])
		bounded(root.At(short[0]), short[1], 128)
	}
	bounded(root.At("message"), e.Message, 1024)
}

func validateSeries(root *check.Field, series *corev1.EventSeries) {
	if series != nil {
		root.At("series.count").InvalidIf(series.Count < 2, series.Count, "should be at least 2")
		root.At("series.lastObservedTime").RequireIf(series.LastObservedTime.IsZero(), "")
	}
}

func validateCreate(root *check.Field, e *corev1.Event) {
	const unset = "needs to be unset"
	validateSeries(root, e.Series)
	root.At("eventTime").RequireIf(e.EventTime.IsZero(), "")
	root.At("type").InvalidIf(e.Type != corev1.EventTypeNormal && e.Type != corev1.EventTypeWarning, e.Type, "must be Normal or Warning")
	root.At("firstTimestamp").InvalidIf(!e.FirstTimestamp.IsZero(), "", unset)
	root.At("lastTimestamp").InvalidIf(!e.LastTimestamp.IsZero(), "", unset)
	root.At("count").InvalidIf(e.Count != 0, "", unset)
	root.At("source").InvalidIf(e.Source != corev1.EventSource{}, "", unset)
}

func validateUpdate(root *check.Field, e, old *corev1.Event) {
	if check.Differ(e.Series, old.Series) {
		validateSeries(root, e.Series)
	}
	root.At("involvedObject").Immutable(e.InvolvedObject, old.InvolvedObject)
	root.At("related").Immutable(e.Related, old.Related)
	root.At("reason").Immutable(e.Reason, old.Reason)
	root.At("message").Immutable(e.Message, old.Message)
	root.At("action").Immutable(e.Action, old.Action)
	root.At("type").Immutable(e.Type, old.Type)
	root.At("source").Immutable(e.Source, old.Source)
	root.At("count").Immutable(e.Count, old.Count)
	root.At("firstTimestamp").Immutable(e.FirstTimestamp, old.FirstTimestamp)
	root.At("lastTimestamp").Immutable(e.LastTimestamp, old.LastTimestamp)
	root.At("eventTime").Immutable(e.EventTime.UnixMicro(), old.EventTime.UnixMicro())
	root.At("reportingController").Immutable(e.ReportingController, old.ReportingController)
	root.At("reportingInstance").Immutable(e.ReportingInstance, old.ReportingInstance)
}
