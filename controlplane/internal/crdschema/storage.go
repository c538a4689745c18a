package crdschema

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/registry/customresourcedefinition"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/minicp-dev/minicp/internal/features"
)

// Storage returns the library's storage of CRDs and their status, with validation that sees whole schemas.
func (t *Table) Storage(options generic.RESTOptionsGetter) (map[string]rest.Storage, error) {
	crds, err := customresourcedefinition.NewREST(t.Scheme(), options)
	if err != nil {
		return nil, err
	}
	crds.CreateStrategy, crds.UpdateStrategy = createStrategy{crds.CreateStrategy, t}, updateStrategy{crds.UpdateStrategy, t}
	if !features.Since(35) {
		crds.TableConvertor = rest.NewDefaultTableConvertor(crds.DefaultQualifiedResource)
	}
	return map[string]rest.Storage{
		"customresourcedefinitions": crds, "customresourcedefinitions/status": customresourcedefinition.NewStatusREST(t.Scheme(), crds),
	}, nil
}

// wholeInternal returns a CRD as the library's validation takes it.
func (t *Table) wholeInternal(obj runtime.Object) (*apiextensions.CustomResourceDefinition, error) {
	var v1 apiextensionsv1.CustomResourceDefinition
	if err := t.toV1(obj.(*apiextensions.CustomResourceDefinition), &v1); err != nil {
		return nil, err
	}
	whole := &apiextensions.CustomResourceDefinition{}
	return whole, apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(&v1, whole, nil)
}

func internalError(err error) field.ErrorList {
	return field.ErrorList{field.InternalError(field.NewPath("spec", "versions"), err)}
}

type createStrategy struct {
	rest.RESTCreateStrategy
	table *Table
}

func (s createStrategy) Validate(ctx context.Context, obj runtime.Object) field.ErrorList {
	_, invalid := s.check(ctx, obj)
	return invalid
}

func (s createStrategy) WarningsOnCreate(ctx context.Context, obj runtime.Object) []string {
	warnings, _ := s.check(ctx, obj)
	return warnings
}

// check remembers each valid CRD. Most of the time goes into compiling its CEL rules.
func (s createStrategy) check(ctx context.Context, obj runtime.Object) (warnings []string, _ field.ErrorList) {
	t := s.table
	digest, err := t.digestOfNew(obj)
	if err != nil {
		return nil, internalError(err)
	}
	t.mu.Lock()
	warnings, valid := t.valid[digest]
	t.mu.Unlock()
	if valid {
		return warnings, nil
	}
	whole, err := t.wholeInternal(obj)
	if err != nil {
		return nil, internalError(err)
	}
	if invalid := s.RESTCreateStrategy.Validate(ctx, whole); len(invalid) > 0 || ctx.Err() != nil {
		return nil, invalid
	}
	warnings = s.RESTCreateStrategy.WarningsOnCreate(ctx, whole)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.spend(len(strings.Join(warnings, "")))
	t.valid[digest] = warnings
	return warnings, nil
}

// digestOfNew leaves out what differs from one create to the next. The registry validates those fields itself.
func (t *Table) digestOfNew(obj runtime.Object) (string, error) {
	var v1 apiextensionsv1.CustomResourceDefinition
	if err := t.toV1(obj.(*apiextensions.CustomResourceDefinition), &v1); err != nil {
		return "", err
	}
	short, err := t.rewrite(&v1, func(s *schema) *props { return &props{Title: s.digest} })
	if err != nil {
		return "", err
	}
	short.UID, short.CreationTimestamp, short.ManagedFields = "", metav1.Time{}, nil
	data, err := json.Marshal(short)
	return digestOf(data), err
}

type updateStrategy struct {
	rest.RESTUpdateStrategy
	table *Table
}

func (s updateStrategy) ValidateUpdate(ctx context.Context, obj, old runtime.Object) field.ErrorList {
	whole, err := s.table.wholeInternal(obj)
	wholeOld, oldErr := s.table.wholeInternal(old)
	if err := errors.Join(err, oldErr); err != nil {
		return internalError(err)
	}
	return s.RESTUpdateStrategy.ValidateUpdate(ctx, whole, wholeOld)
}

func (s updateStrategy) WarningsOnUpdate(ctx context.Context, obj, old runtime.Object) []string {
	whole, err := s.table.wholeInternal(obj)
	wholeOld, oldErr := s.table.wholeInternal(old)
	if err != nil || oldErr != nil {
		return nil // Validation has reported it.
	}
	return s.RESTUpdateStrategy.WarningsOnUpdate(ctx, whole, wholeOld)
}
