package registry

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/minicp-dev/minicp/internal/features"
)

// Column is a column of `kubectl get`. Build one with Text, Number, Bool, Timed or Age.
type Column[T Object] struct {
	Definition metav1.TableColumnDefinition
	Cell       func(now time.Time, obj T) any
	// RemovedIn, if set, is the first version that lacks the column.
	RemovedIn features.Minor
}

// Text is a column of strings.
func Text[T Object](name string, cell func(T) string) Column[T] {
	return Timed(name, func(_ time.Time, obj T) string { return cell(obj) })
}

// Timed is a column of strings that depend on the cluster's time.
func Timed[T Object](name string, cell func(now time.Time, obj T) string) Column[T] {
	return Column[T]{Definition: metav1.TableColumnDefinition{Name: name, Type: "string"}, Cell: func(now time.Time, obj T) any { return cell(now, obj) }}
}

// Number is a column of integers.
func Number[T Object, N int | int32 | int64](name string, cell func(T) N) Column[T] {
	return Column[T]{Definition: metav1.TableColumnDefinition{Name: name, Type: "integer"}, Cell: func(_ time.Time, obj T) any { return int64(cell(obj)) }}
}

// Bool is a column of booleans.
func Bool[T Object](name string, cell func(T) bool) Column[T] {
	return Column[T]{Definition: metav1.TableColumnDefinition{Name: name, Type: "boolean"}, Cell: func(_ time.Time, obj T) any { return cell(obj) }}
}

// Name is the column of that name, for a table that does not start with it.
func Name[T Object]() Column[T] {
	column := Text("Name", func(obj T) string { return obj.GetName() })
	column.Definition.Format = "name"
	return column
}

// Age is the column of that name.
func Age[T Object]() Column[T] {
	return Timed("Age", func(now time.Time, obj T) string { return Since(now, obj.GetCreationTimestamp().Time) })
}

// Since writes the time from t to now as kubectl shows ages.
func Since(now, t time.Time) string {
	if t.IsZero() {
		return "<unknown>"
	}
	return duration.HumanDuration(now.Sub(t))
}

// Wide shows the column with -o wide only.
func (c Column[T]) Wide() Column[T] {
	c.Definition.Priority = 1
	return c
}

// Typed declares the column's type, for columns where Kubernetes declares a type that the cells do not have.
func (c Column[T]) Typed(name string) Column[T] {
	c.Definition.Type = name
	return c
}

// Before keeps the column to the versions before minor.
func (c Column[T]) Before(minor features.Minor) Column[T] {
	c.RemovedIn = minor
	return c
}

func servedColumns[T Object](columns []Column[T]) []Column[T] {
	return slices.DeleteFunc(slices.Clone(columns), func(c Column[T]) bool { return c.RemovedIn != 0 && features.Since(c.RemovedIn) })
}

type table[T Object] struct {
	columns []Column[T]
	plain   rest.TableConvertor
	now     func() time.Time
}

func (t table[T]) ConvertToTable(ctx context.Context, obj, options runtime.Object) (*metav1.Table, error) {
	if len(t.columns) == 0 {
		return t.plain.ConvertToTable(ctx, obj, options)
	}
	columns := t.columns
	if !slices.ContainsFunc(columns, func(c Column[T]) bool { return c.Definition.Name == "Name" }) {
		columns = append([]Column[T]{Name[T]()}, columns...)
	}
	result := &metav1.Table{}
	if given, _ := options.(*metav1.TableOptions); given == nil || !given.NoHeaders {
		for _, column := range columns {
			result.ColumnDefinitions = append(result.ColumnDefinitions, column.Definition)
		}
	}
	if list, err := meta.ListAccessor(obj); err == nil {
		result.ResourceVersion, result.Continue = list.GetResourceVersion(), list.GetContinue()
		result.RemainingItemCount = list.GetRemainingItemCount()
	} else if single, err := meta.CommonAccessor(obj); err == nil {
		result.ResourceVersion = single.GetResourceVersion()
	}
	now := t.now()
	var err error
	result.Rows, err = metatable.MetaToTableRow(obj, func(item runtime.Object, _ metav1.Object, _, _ string) ([]any, error) {
		cells := make([]any, 0, len(columns))
		for _, column := range columns {
			cells = append(cells, column.Cell(now, item.(T)))
		}
		return cells, nil
	})
	return result, err
}

// Table returns the table convertor of a resource that is not a Kind.
func Table[T Object](host *Host, columns ...Column[T]) rest.TableConvertor {
	return table[T]{columns: columns, now: host.Now}
}
