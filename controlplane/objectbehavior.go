package controlplane

import (
	"github.com/minicp-dev/minicp/internal/objectbehavior"
)

type (
	// ObjectBehavior stands in for an operator. Once for each generation of the objects that
	// it selects, it creates objects and sets conditions and status fields.
	ObjectBehavior = objectbehavior.ObjectBehavior
	// ObjectBehaviorSpec has the fields of the YAML form, which docs/charts.md describes.
	ObjectBehaviorSpec = objectbehavior.ObjectBehaviorSpec
	// ObjectCondition is a condition that an ObjectBehavior sets.
	ObjectCondition = objectbehavior.ObjectCondition
)
