package operator

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

type validator struct{}

func (validator) ValidateCreate(_ context.Context, db *Database) (admission.Warnings, error) {
	if db.Spec.Replicas%2 != 1 {
		return nil, fmt.Errorf("a quorum needs an odd number of replicas, not %d", db.Spec.Replicas)
	}
	return nil, nil
}

func (v validator) ValidateUpdate(ctx context.Context, _, db *Database) (admission.Warnings, error) {
	return v.ValidateCreate(ctx, db)
}

func (validator) ValidateDelete(context.Context, *Database) (admission.Warnings, error) {
	return nil, nil
}
