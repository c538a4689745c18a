// Package behaviorcel compiles ObjectBehaviors, and evaluates their CEL expressions for an object.
package behaviorcel

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/minicp-dev/minicp/internal/delay"
	"github.com/minicp-dev/minicp/internal/objectbehavior"
)

const (
	// maxItems bounds the conditions, the namespaces and the objects to create.
	maxItems = 100
)

var conditionStatuses = []string{string(metav1.ConditionTrue), string(metav1.ConditionFalse), string(metav1.ConditionUnknown)}

// Program is a compiled ObjectBehavior.
type Program struct {
	*objectbehavior.ObjectBehavior
	// Delay is spec.after.
	Delay delay.Delay
	// Creates has the kind of each item of spec.create.
	Creates []schema.GroupVersionKind

	when       *expression
	conditions []conditionTemplate
	status     template
	create     []template
}

type conditionTemplate struct{ conditionType, status, reason, message template }

// Compile validates and compiles a behavior. The program is usable only if there is no error.
func Compile(b *objectbehavior.ObjectBehavior) (*Program, field.ErrorList) {
	p, c, spec := &Program{ObjectBehavior: b}, &compiler{}, field.NewPath("spec")
	for name, count := range map[string]int{"namespaces": len(b.Spec.Namespaces), "conditions": len(b.Spec.Conditions), "create": len(b.Spec.Create)} {
		if count > maxItems {
			return nil, field.ErrorList{field.TooMany(spec.Child(name), count, maxItems)}
		}
	}
	c.selection(spec, b)
	if b.Spec.When != "" {
		var err error
		if p.when, err = compileExpression(b.Spec.When); err != nil {
			c.invalid(spec.Child("when"), b.Spec.When, err)
		} else if !p.when.result.IsAssignableType(cel.BoolType) {
			c.invalid(spec.Child("when"), b.Spec.When, fmt.Errorf("must evaluate to bool, not %s", p.when.result))
		}
	}
	if b.Spec.After != "" {
		var err error
		if p.Delay, err = delay.Parse(b.Spec.After); err != nil {
			c.invalid(spec.Child("after"), b.Spec.After, fmt.Errorf("must be a duration of up to 1,000 days, such as 2s or 1s..1m: %w", err))
		}
	}
	for i, condition := range b.Spec.Conditions {
		p.conditions = append(p.conditions, c.condition(spec.Child("conditions").Index(i), condition))
	}
	if b.Spec.Status != nil {
		p.status = c.template(spec.Child("status"), c.object(spec.Child("status"), *b.Spec.Status))
	}
	for i, raw := range b.Spec.Create {
		path := spec.Child("create").Index(i)
		manifest := c.object(path, raw)
		p.Creates, p.create = append(p.Creates, c.kind(path, manifest)), append(p.create, c.template(path, manifest))
	}
	return p, c.errs
}

func (c *compiler) selection(spec *field.Path, b *objectbehavior.ObjectBehavior) {
	switch resource, path := b.GroupResource(), spec.Child("resource"); {
	case b.Spec.Resource == "":
		c.errs = append(c.errs, field.Required(path, "write PLURAL.GROUP, such as certificates.cert-manager.io"))
	case validation.IsDNS1123Subdomain(b.Spec.Resource) != nil:
		c.invalid(path, b.Spec.Resource, errors.New("write PLURAL.GROUP in lower case, such as certificates.cert-manager.io"))
	case resource.Group == objectbehavior.GroupVersion.Group, resource.Resource == "events" && (resource.Group == "" || resource.Group == "events.k8s.io"):
		c.invalid(path, b.Spec.Resource, errors.New("behaviors write this resource themselves, so they cannot select it"))
	}
	for i, namespace := range b.Spec.Namespaces {
		for _, problem := range apivalidation.ValidateNamespaceName(namespace, false) {
			c.invalid(spec.Child("namespaces").Index(i), namespace, errors.New(problem))
		}
	}
	c.errs = append(c.errs, metavalidation.ValidateLabelSelector(b.Spec.Selector, metavalidation.LabelSelectorValidationOptions{}, spec.Child("selector"))...)
}

func (c *compiler) condition(path *field.Path, condition objectbehavior.ObjectCondition) conditionTemplate {
	if condition.Type == "" {
		c.errs = append(c.errs, field.Required(path.Child("type"), ""))
	}
	if !strings.Contains(condition.Status, "${") && !slices.Contains(conditionStatuses, condition.Status) {
		c.errs = append(c.errs, field.NotSupported(path.Child("status"), condition.Status, conditionStatuses))
	}
	return conditionTemplate{
		c.text(path.Child("type"), condition.Type), c.text(path.Child("status"), condition.Status),
		c.text(path.Child("reason"), cmp.Or(condition.Reason, "Simulated")), c.text(path.Child("message"), condition.Message),
	}
}

func (c *compiler) object(path *field.Path, raw runtime.RawExtension) (fields map[string]any) {
	data, err := raw.MarshalJSON()
	if err != nil || utiljson.Unmarshal(data, &fields) != nil || fields == nil {
		c.errs = append(c.errs, field.Invalid(path, field.OmitValueType{}, "must be an object"))
	}
	return fields
}

// kind requires a literal kind, so that the author's permissions can be checked when the behavior is stored.
func (c *compiler) kind(path *field.Path, manifest map[string]any) schema.GroupVersionKind {
	obj := unstructured.Unstructured{Object: manifest}
	kind := obj.GroupVersionKind()
	switch {
	case manifest == nil:
	case kind.Version == "" || strings.Contains(obj.GetAPIVersion(), "${"):
		c.invalid(path.Child("apiVersion"), obj.GetAPIVersion(), errors.New("must be VERSION or GROUP/VERSION, without expressions"))
	case kind.Kind == "" || strings.Contains(kind.Kind, "${"):
		c.invalid(path.Child("kind"), kind.Kind, errors.New("must be a kind, without expressions"))
	case kind.Group == objectbehavior.GroupVersion.Group && strings.HasPrefix(kind.Kind, "ObjectBehavior"):
		c.invalid(path.Child("kind"), kind.Kind, errors.New("a behavior cannot create this kind"))
	case obj.GetName() == "":
		c.errs = append(c.errs, field.Required(path.Child("metadata", "name"), "a later generation updates the object of this name"))
	}
	return kind
}
