package auth

import (
	"context"
	"errors"
	"reflect"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// Declarations lists TokenRequest and the review resources. rbac is
// called once the stores are open.
func Declarations(tokens *Tokens, rbac func() *RBAC) []registry.Declaration {
	authn, authz := authenticationv1.SchemeGroupVersion, authorizationv1.SchemeGroupVersion
	return []registry.Declaration{
		registry.Virtual{GroupVersion: corev1.SchemeGroupVersion, Plural: "serviceaccounts", Storages: func(*registry.Host) map[string]rest.Storage {
			return map[string]rest.Storage{"token": tokenRequests{tokens, rbac}}
		}},
		declare(authn, false, tokens.review),
		declare(authn, false, func(ctx context.Context, review *authenticationv1.SelfSubjectReview) error {
			*review = authenticationv1.SelfSubjectReview{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(tokens.now())}}
			review.Status.UserInfo = userInfo(caller(ctx))
			return nil
		}),
		declare(authz, false, func(ctx context.Context, review *authorizationv1.SubjectAccessReview) (err error) {
			review.Status, err = rbac().reviewAccess(ctx, "SubjectAccessReview", review.ObjectMeta, review.Spec)
			return err
		}),
		declare(authz, true, func(ctx context.Context, review *authorizationv1.LocalSubjectAccessReview) (err error) {
			review.Status, err = rbac().reviewAccess(ctx, "LocalSubjectAccessReview", review.ObjectMeta, review.Spec)
			return err
		}),
		declare(authz, false, func(ctx context.Context, review *authorizationv1.SelfSubjectAccessReview) (err error) {
			who := caller(ctx)
			review.Status, err = rbac().reviewAccess(ctx, "SelfSubjectAccessReview", review.ObjectMeta, authorizationv1.SubjectAccessReviewSpec{
				User: who.GetName(), Groups: who.GetGroups(),
				ResourceAttributes: review.Spec.ResourceAttributes, NonResourceAttributes: review.Spec.NonResourceAttributes,
			})
			return err
		}),
		declare(authz, false, func(ctx context.Context, review *authorizationv1.SelfSubjectRulesReview) error {
			if review.Spec.Namespace == "" {
				return apierrors.NewBadRequest("no namespace on request")
			}
			*review = authorizationv1.SelfSubjectRulesReview{Status: rbac().reviewRules(caller(ctx), review.Spec.Namespace)}
			return nil
		}),
	}
}

func caller(ctx context.Context) user.Info {
	who, _ := request.UserFrom(ctx)
	return who
}

func userInfo(who user.Info) authenticationv1.UserInfo {
	info := authenticationv1.UserInfo{Username: who.GetName(), UID: who.GetUID(), Groups: who.GetGroups(), Extra: map[string]authenticationv1.ExtraValue{}}
	for key, values := range who.GetExtra() {
		info.Extra[key] = values
	}
	return info
}

func (t *Tokens) review(ctx context.Context, review *authenticationv1.TokenReview) error {
	if review.Spec.Token == "" {
		return apierrors.NewBadRequest("token is required for TokenReview in authentication")
	}
	audiences := t.Audiences()
	if len(review.Spec.Audiences) > 0 {
		audiences = review.Spec.Audiences
	}
	response, ok, err := t.AuthenticateToken(authenticator.WithAudiences(ctx, audiences), review.Spec.Token)
	if !ok {
		review.Status = authenticationv1.TokenReviewStatus{Error: utilerrors.NewAggregate([]error{errors.New("invalid bearer token"), err}).Error()}
		return nil
	}
	review.Status = authenticationv1.TokenReviewStatus{Authenticated: true, Audiences: response.Audiences, User: userInfo(response.User)}
	review.Status.User.Groups = append(review.Status.User.Groups, user.AllAuthenticated)
	return nil
}

// review serves a virtual resource: create fills in the status and stores nothing.
type review[T any] struct {
	namespaced bool
	evaluate   func(context.Context, *T) error
}

func declare[T any](version schema.GroupVersion, namespaced bool, evaluate func(context.Context, *T) error) registry.Declaration {
	storage := review[T]{namespaced, evaluate}
	return registry.Virtual{GroupVersion: version, Plural: storage.GetSingularName() + "s", Storages: func(*registry.Host) map[string]rest.Storage {
		return map[string]rest.Storage{"": storage}
	}}
}

func (review[T]) New() runtime.Object { return any(new(T)).(runtime.Object) }

func (review[T]) Destroy() {}

func (r review[T]) NamespaceScoped() bool { return r.namespaced }

func (review[T]) GetSingularName() string { return strings.ToLower(reflect.TypeFor[T]().Name()) }

func (r review[T]) Create(ctx context.Context, obj runtime.Object, admit rest.ValidateObjectFunc, _ *metav1.CreateOptions) (runtime.Object, error) {
	if err := admit(ctx, obj.DeepCopyObject()); err != nil {
		return nil, err
	}
	return obj, r.evaluate(ctx, any(obj).(*T))
}
