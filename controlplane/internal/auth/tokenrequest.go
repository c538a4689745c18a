package auth

import (
	"cmp"
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/warning"

	"github.com/minicp-dev/minicp/internal/features"
)

// tokenRequests serves serviceaccounts/token.
type tokenRequests struct {
	*Tokens
	rbac func() *RBAC
}

func (tokenRequests) New() runtime.Object { return &authenticationv1.TokenRequest{} }

func (tokenRequests) Destroy() {}

func (tokenRequests) GroupVersionKind(schema.GroupVersion) schema.GroupVersionKind {
	return authenticationv1.SchemeGroupVersion.WithKind("TokenRequest")
}

func (tokenRequests) PreserveRequestObjectMetaSystemFieldsOnSubresourceCreate() bool { return true }

func (t tokenRequests) Create(ctx context.Context, name string, obj runtime.Object, admit rest.ValidateObjectFunc, _ *metav1.CreateOptions) (runtime.Object, error) {
	req, namespace := obj.(*authenticationv1.TokenRequest), request.NamespaceValue(ctx)
	kind := t.GroupVersionKind(schema.GroupVersion{}).GroupKind()
	if req.Name != "" && req.Name != name {
		return nil, apierrors.NewInvalid(kind, name, field.ErrorList{
			field.Invalid(field.NewPath("metadata", "name"), req.Name, "must match the service account name if specified"),
		})
	}
	account, found := t.catalog.Get(corev1.Resource("serviceaccounts"), namespace, name)
	if !found {
		return nil, apierrors.NewNotFound(corev1.Resource("serviceaccounts"), name)
	}
	if req.UID != "" && req.UID != account.GetUID() {
		mismatch := fmt.Errorf("the request is for UID %s, but the service account has UID %s", req.UID, account.GetUID())
		if features.Enabled(features.TokenRequestServiceAccountUIDValidation) {
			return nil, apierrors.NewConflict(authenticationv1.Resource("tokenrequests"), name, mismatch)
		}
		warning.AddWarning(ctx, "", mismatch.Error())
	}
	now, spec := t.now(), &req.Spec
	req.Name, req.Namespace, req.UID, req.CreationTimestamp = name, namespace, cmp.Or(req.UID, account.GetUID()), metav1.NewTime(now)
	if len(spec.Audiences) == 0 {
		spec.Audiences = t.Audiences()
	}
	if spec.ExpirationSeconds == nil {
		spec.ExpirationSeconds = new(int64(3600))
	}
	if seconds, path := *spec.ExpirationSeconds, field.NewPath("spec", "expirationSeconds"); seconds < 600 {
		return nil, apierrors.NewInvalid(kind, "", field.ErrorList{field.Invalid(path, seconds, "may not specify a duration less than 10 minutes")})
	} else if seconds > 1<<32 {
		return nil, apierrors.NewInvalid(kind, "", field.ErrorList{field.Invalid(path, seconds, "may not specify a duration larger than 2^32 seconds")})
	}
	if errs := validateAttestations(spec); features.Since(35) && len(errs) > 0 {
		return nil, apierrors.NewInvalid(kind, "", errs)
	}
	if err := admit(ctx, req.DeepCopy()); err != nil {
		return nil, err
	}

	bound := &boundClaims{Namespace: namespace, Account: *referenceTo(account)}
	var err error
	if resource, forWebhook := webhookResource(spec.BoundObjectRef); forWebhook && features.Enabled(features.APIServerWebhookAuthenticationToken) {
		err = t.bindToWebhook(ctx, bound, resource, spec)
	} else {
		err = t.bind(bound, spec.BoundObjectRef)
	}
	if err != nil {
		return nil, err
	}
	expiry := now.Add(time.Duration(*spec.ExpirationSeconds) * time.Second)
	token, err := t.signBound(bound, spec.Audiences, now, expiry)
	req.Status = authenticationv1.TokenRequestStatus{Token: token, ExpirationTimestamp: metav1.NewTime(expiry)}
	return req, err
}

func (t *Tokens) bind(bound *boundClaims, ref *authenticationv1.BoundObjectReference) error {
	if ref == nil {
		return nil
	}
	resource, namespace := corev1.Resource(map[string]string{"Pod": "pods", "Secret": "secrets", "Node": "nodes"}[ref.Kind]), bound.Namespace
	if resource.Resource == "" || ref.APIVersion != "v1" && ref.APIVersion != "" {
		return apierrors.NewBadRequest(fmt.Sprintf("cannot bind token to object of type %s", schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)))
	}
	if ref.Kind == "Node" {
		namespace = ""
	}
	obj, found := t.catalog.Get(resource, namespace, ref.Name)
	if !found {
		return apierrors.NewNotFound(resource, ref.Name)
	}
	if ref.UID != "" && ref.UID != obj.GetUID() {
		return uidConflict(schema.GroupResource{Resource: ref.Kind}, ref, obj)
	}
	switch obj := obj.(type) {
	case *corev1.Secret:
		bound.Secret = referenceTo(obj)
	case *corev1.Node:
		bound.Node = referenceTo(obj)
	case *corev1.Pod:
		if obj.Spec.ServiceAccountName != bound.Account.Name {
			return apierrors.NewBadRequest(fmt.Sprintf("cannot bind token for serviceaccount %q to pod running with different serviceaccount name.", bound.Account.Name))
		}
		bound.Pod = referenceTo(obj)
		if node, found := t.catalog.Get(corev1.Resource("nodes"), "", obj.Spec.NodeName); found {
			bound.Node = referenceTo(node)
		} else if obj.Spec.NodeName != "" {
			bound.Node = &reference{Name: obj.Spec.NodeName}
		}
	}
	return nil
}

func uidConflict(kind schema.GroupResource, ref *authenticationv1.BoundObjectReference, obj metav1.Object) error {
	return apierrors.NewConflict(kind, ref.Name, fmt.Errorf("the reference is to UID %s, but the object has UID %s", ref.UID, obj.GetUID()))
}
