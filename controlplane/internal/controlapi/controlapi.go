// Package controlapi serves the kinds of package control.
package controlapi

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"

	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/controlplane/internal/faults"
	"github.com/minicp-dev/minicp/controlplane/internal/history"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/controlplane/internal/route"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/kube"
)

// Cluster is what the API controls.
type Cluster struct {
	Clock   *clock.Clock
	Advance func(context.Context, time.Duration) error
	// Settle also waits for a quiet period, if that is not zero.
	Settle        func(ctx context.Context, quiet time.Duration) error
	Faults        *faults.Injector
	ValidateFault func(control.FaultSpec) *field.Error
	Routes        *route.Table
	// History is nil if it is switched off.
	History *history.Recorder
}

// Declarations lists the resources.
func Declarations(c Cluster) (declarations []registry.Declaration) {
	for _, storage := range []interface {
		rest.Storage
		plural() string
	}{
		&collection[*control.Clock]{resource: named[*control.Clock]("clocks"), newList: &control.ClockList{}, items: c.clocks, columns: clockColumns},
		&action[*control.Advance]{named[*control.Advance]("advances"), c.advance},
		&action[*control.Settle]{named[*control.Settle]("settles"), c.settle},
		c.faultStorage(), c.routeStorage(), c.writeStorage(),
	} {
		declarations = append(declarations, registry.Virtual{
			GroupVersion: control.GroupVersion, Plural: storage.plural(),
			Storages: func(*registry.Host) map[string]rest.Storage { return map[string]rest.Storage{"": storage} },
		})
	}
	return declarations
}

// resource has the methods that every storage needs.
type resource[T kube.Pointer] struct{ name string }

func named[T kube.Pointer](plural string) resource[T] { return resource[T]{plural} }

func (r resource[T]) plural() string { return r.name }

func (r resource[T]) groupResource() schema.GroupResource {
	return control.GroupVersion.WithResource(r.name).GroupResource()
}

func (resource[T]) New() runtime.Object {
	return reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
}

func (resource[T]) Destroy() {}

func (resource[T]) NamespaceScoped() bool { return false }

func (r resource[T]) GetSingularName() string { return strings.TrimSuffix(r.name, "s") }

func invalid[T kube.Pointer](obj T, problem *field.Error) error {
	return apierrors.NewInvalid(control.GroupVersion.WithKind(reflect.TypeFor[T]().Elem().Name()).GroupKind(), obj.GetName(), field.ErrorList{problem})
}

// action is a resource that can only be created.
type action[T kube.Pointer] struct {
	resource[T]
	do func(ctx context.Context, obj T, dryRun bool) error
}

func (a *action[T]) Create(ctx context.Context, obj runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	if admit != nil {
		if err := admit(ctx, obj); err != nil {
			return nil, err
		}
	}
	obj.(T).SetManagedFields(nil)
	return obj, a.do(ctx, obj.(T), len(options.DryRun) > 0)
}

type column[T any] struct {
	name string
	cell func(T) string
}

// collection is a resource that can be read.
type collection[T kube.Pointer] struct {
	resource[T]
	newList runtime.Object
	items   func() []T
	columns []column[T]
}

func (c *collection[T]) NewList() runtime.Object { return c.newList.DeepCopyObject() }

func (c *collection[T]) Get(_ context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	for _, item := range c.items() {
		if item.GetName() == name {
			return item, nil
		}
	}
	return nil, apierrors.NewNotFound(c.groupResource(), name)
}

func (c *collection[T]) List(_ context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	var items []runtime.Object
	for _, item := range c.items() {
		if (options.LabelSelector == nil || options.LabelSelector.Matches(labels.Set(item.GetLabels()))) &&
			(options.FieldSelector == nil || options.FieldSelector.Matches(fields.Set{"metadata.name": item.GetName()})) {
			items = append(items, item)
		}
	}
	list := c.NewList()
	return list, meta.SetList(list, items)
}

func (c *collection[T]) ConvertToTable(_ context.Context, obj, _ runtime.Object) (_ *metav1.Table, err error) {
	table := &metav1.Table{ColumnDefinitions: []metav1.TableColumnDefinition{{Name: "Name", Type: "string", Format: "name"}}}
	if list, ok := obj.(metav1.ListInterface); ok {
		table.ResourceVersion = list.GetResourceVersion()
	}
	for _, column := range c.columns {
		table.ColumnDefinitions = append(table.ColumnDefinitions, metav1.TableColumnDefinition{Name: column.name, Type: "string"})
	}
	table.Rows, err = metatable.MetaToTableRow(obj, func(item runtime.Object, _ metav1.Object, name, _ string) ([]any, error) {
		cells := []any{name}
		for _, column := range c.columns {
			cells = append(cells, column.cell(item.(T)))
		}
		return cells, nil
	})
	return table, err
}

// editable is a collection whose items can be created and deleted.
type editable[T kube.Pointer] struct {
	collection[T]
	// mu makes a name's check and its use one step.
	mu     sync.Mutex
	now    func() time.Time
	add    func(obj T, dryRun bool) error
	remove func(T)
}

// maxItems bounds the faults and the routes. Every request is matched against every fault.
const maxItems = 1000

func (e *editable[T]) Create(ctx context.Context, given runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	obj := given.(T)
	if obj.GetName() == "" && obj.GetGenerateName() != "" {
		obj.SetName(names.SimpleNameGenerator.GenerateName(obj.GetGenerateName()))
	}
	if errs := validation.ValidateObjectMetaAccessor(obj, false, validation.NameIsDNSSubdomain, field.NewPath("metadata")); len(errs) > 0 {
		return nil, invalid(obj, errs[0])
	}
	obj.SetUID(uuid.NewUUID())
	obj.SetCreationTimestamp(metav1.NewTime(e.now()))
	return (&action[T]{do: func(ctx context.Context, obj T, dryRun bool) error {
		e.mu.Lock()
		defer e.mu.Unlock()
		if _, err := e.Get(ctx, obj.GetName(), nil); err == nil {
			return apierrors.NewAlreadyExists(e.groupResource(), obj.GetName())
		}
		if len(e.items()) >= maxItems {
			return apierrors.NewForbidden(e.groupResource(), obj.GetName(), fmt.Errorf("there may be at most %d", maxItems))
		}
		return e.add(obj, dryRun)
	}}).Create(ctx, obj, admit, options)
}

func (e *editable[T]) Delete(ctx context.Context, name string, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	obj, err := e.Get(ctx, name, nil)
	if err == nil && admit != nil {
		err = admit(ctx, obj)
	}
	if err == nil && len(options.DryRun) == 0 {
		e.remove(obj.(T))
	}
	return obj, true, err
}

// duration parses a field, of which an empty one is zero.
func duration(name, text string) (time.Duration, *field.Error) {
	const longest = 100 * 365 * 24 * time.Hour
	d, err := time.ParseDuration(cmp.Or(text, "0"))
	if err != nil || d < 0 || d > longest {
		return 0, field.Invalid(field.NewPath("spec", name), text, "must be a duration with its unit, such as 90s or 24h, from 0 to 100 years")
	}
	return d, nil
}
