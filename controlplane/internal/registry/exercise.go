package registry

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
)

// Exercise runs all of a kind's rules and columns on an object and on its
// predecessor, as a creation and each update would, without storage. Tests use it
// to reach kinds through All, where their types are hidden.
func (k Kind[T]) Exercise(host *Host, object, predecessor runtime.Object) {
	ctx, rules := context.Background(), k.newStrategy(host)
	created := predecessor.DeepCopyObject()
	rules.PrepareForCreate(ctx, created)
	rules.Validate(ctx, created)
	rules.WarningsOnCreate(ctx, created)
	updates := []UpdateRules[T]{rules.update}
	if k.Status != nil {
		updates = append(updates, k.statusRules())
	}
	for _, rules.update = range updates {
		updated := object.DeepCopyObject()
		rules.PrepareForUpdate(ctx, updated, created)
		rules.ValidateUpdate(ctx, updated, created)
	}
	for _, column := range k.Columns {
		column.Cell(host.Now(), object.(T))
	}
}
