package direct

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"reflect"
	"runtime/debug"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/metrics"
)

// This file has the steps that the library's HTTP handlers take but do not export.
// TestDirectPathAnswersAsHTTPDoes compares the two.

// requestTimeout is the handlers' upper bound for one request.
const requestTimeout = 34 * time.Second

var httpMethods = map[string]string{"get": http.MethodGet, "create": http.MethodPost, "update": http.MethodPut, "delete": http.MethodDelete}

// finish is deferred by every verb. It turns a panic or a timeout into an error, and records the request's metrics.
func (c *call) finish(err *error) {
	defer c.cancel()
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%s %s: panic: %v\n%s", c.info.Verb, path.Join(c.info.Resource, c.info.Subresource), cause, debug.Stack())
	}
	method, code, elapsed := httpMethods[c.info.Verb], http.StatusOK, time.Since(c.start)
	switch {
	case *err != nil && elapsed >= requestTimeout:
		*err, code = apierrors.NewTimeoutError("request did not complete within "+requestTimeout.String(), 0), http.StatusGatewayTimeout
	case *err != nil:
		code = http.StatusInternalServerError
		if status, ok := errors.AsType[*apierrors.StatusError](*err); ok {
			code = int(status.ErrStatus.Code)
		}
	case method == http.MethodPost:
		code = http.StatusCreated
	}
	c.client.Finished(c.user, c.client.who.Manager, c.info, *err)
	if *err != nil && method != http.MethodGet {
		c.client.Rejected(c.ctx, c.user, c.info, code)
	}
	r := (&http.Request{Method: method, URL: &url.URL{}}).WithContext(c.ctx)
	metrics.MonitorRequest(r, method, c.info.APIGroup, c.info.APIVersion, c.info.Resource, c.info.Subresource,
		metrics.CleanScope(c.info), metrics.APIServerComponent, false, "", code, 0, elapsed)
}

// mutate runs mutating admission. It undoes a change that leaves managedFields invalid,
// and drops the duplicate owner references that a webhook may have added.
func (c *call) mutate(attributes admission.Attributes) error {
	obj := attributes.GetObject().(metav1.Object)
	before := obj.GetManagedFields()
	if err := c.client.Admission.Admit(c.ctx, attributes, c.client.objects); err != nil {
		return err
	}
	if after := obj.GetManagedFields(); !slices.Equal(before, after) && managedfields.ValidateManagedFields(after) != nil {
		obj.SetManagedFields(before)
	}
	dedupOwnerReferences(obj)
	return nil
}

func dedupOwnerReferences(obj metav1.Object) {
	refs := obj.GetOwnerReferences()
	if len(refs) < 2 {
		return
	}
	var unique []metav1.OwnerReference
	for _, ref := range refs {
		if !slices.ContainsFunc(unique, func(kept metav1.OwnerReference) bool { return kept.UID == ref.UID && reflect.DeepEqual(kept, ref) }) {
			unique = append(unique, ref)
		}
	}
	obj.SetOwnerReferences(unique)
}

func validateDeleteOptions(options *metav1.DeleteOptions) error {
	if errs := metavalidation.ValidateDeleteOptions(options); len(errs) > 0 {
		return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "DeleteOptions"}, "", errs)
	}
	return nil
}
