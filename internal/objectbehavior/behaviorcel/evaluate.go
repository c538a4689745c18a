package behaviorcel

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/minicp-dev/minicp/internal/objectbehavior"
)

// Effects is what a behavior asks for, with its expressions evaluated for one object.
type Effects struct {
	Conditions []objectbehavior.ObjectCondition
	// Status is nil if the behavior sets no status fields.
	Status map[string]any
	Create []*unstructured.Unstructured
}

// Matches evaluates spec.when.
func (p *Program) Matches(obj *unstructured.Unstructured, now time.Time) (bool, error) {
	if p.when == nil {
		return true, nil
	}
	value, err := newEvaluation(obj.Object, now).eval(p.when)
	if err != nil {
		return false, fmt.Errorf("spec.when: %w", err)
	}
	matches, ok := value.(bool)
	if !ok {
		return false, errors.New("spec.when: the result is not a bool")
	}
	return matches, nil
}

// Evaluate fills in the behavior's conditions, status and objects. An error names its field.
func (p *Program) Evaluate(obj *unstructured.Unstructured, now time.Time) (effects Effects, _ error) {
	e := newEvaluation(obj.Object, now)
	for i, t := range p.conditions {
		condition, err := t.evaluate(e)
		if err != nil {
			return Effects{}, err
		}
		if !slices.Contains(conditionStatuses, condition.Status) {
			return Effects{}, fmt.Errorf("spec.conditions[%d].status: the result is not True, False or Unknown", i)
		}
		effects.Conditions = append(effects.Conditions, condition)
	}
	if p.status != nil {
		status, err := p.status(e)
		if err != nil {
			return Effects{}, err
		}
		effects.Status = status.(map[string]any)
	}
	for _, t := range p.create {
		manifest, err := t(e)
		if err != nil {
			return Effects{}, err
		}
		effects.Create = append(effects.Create, &unstructured.Unstructured{Object: manifest.(map[string]any)})
	}
	return effects, nil
}

func (t conditionTemplate) evaluate(e *evaluation) (condition objectbehavior.ObjectCondition, firstErr error) {
	text := func(t template) string {
		value, err := t(e)
		firstErr = cmp.Or(firstErr, err)
		return asText(value)
	}
	condition = objectbehavior.ObjectCondition{Type: text(t.conditionType), Status: text(t.status), Reason: text(t.reason), Message: text(t.message)}
	switch condition.Status {
	case "true":
		condition.Status = string(metav1.ConditionTrue)
	case "false":
		condition.Status = string(metav1.ConditionFalse)
	}
	return condition, firstErr
}
