package csr

import (
	"context"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// NewApprover returns the controller that approves a kubelet's request for a client
// certificate, if its author may create the subresource nodeclient or selfnodeclient.
func NewApprover(env component.Env) component.Runnable {
	all := requests(env)
	r := reconcile.NewLiveRunner(env, reconcile.Options{Workers: 1}, func(ctx context.Context, key kube.Key) (reconcile.Plan, error) {
		return planApproval(all.Get("", key.Name), func(review *authorizationv1.SubjectAccessReview) (bool, error) {
			review, err := env.Client().AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
			return err == nil && review.Status.Allowed, err
		})
	})
	reconcile.For(r, all)
	reconcile.Watches(r, informer.CacheOf[*rbacv1.ClusterRoleBinding](env.Informers.Rbac().V1().ClusterRoleBindings()), func(*rbacv1.ClusterRoleBinding) (keys []kube.Key) {
		for _, csr := range all.List() {
			keys = append(keys, kube.KeyOf(csr))
		}
		return keys
	})
	return r
}

// planApproval approves csr if authorize allows any of the permissions that cover it.
func planApproval(csr *request, authorize func(*authorizationv1.SubjectAccessReview) (bool, error)) (p reconcile.Plan, _ error) {
	for _, permission := range permissionsFor(csr) {
		allowed, err := authorize(reviewOf(csr, permission.subresource))
		if err != nil {
			return p, err
		}
		if allowed {
			next := *csr
			next.Status.Conditions = append(slices.Clone(csr.Status.Conditions), certificatesv1.CertificateSigningRequestCondition{
				Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: "AutoApproved", Message: permission.message,
			})
			p.Add(reconcile.Write{Verb: reconcile.VerbUpdate, Object: &next, Subresource: "approval"})
			break
		}
	}
	return p, nil
}

// permission is a subresource on which the create permission gets a request approved, with the approval's message.
type permission struct{ subresource, message string }

func permissionsFor(csr *request) (permissions []permission) {
	if csr == nil || csr.Spec.SignerName != certificatesv1.KubeAPIServerClientKubeletSignerName ||
		condition(csr, certificatesv1.CertificateApproved, certificatesv1.CertificateDenied, certificatesv1.CertificateFailed) != nil {
		return nil
	}
	policy, _ := policyOf(csr.Spec.SignerName)
	parsed, err := parse(csr.Spec.Request)
	if err != nil || policy.check(parsed, csr.Spec.Usages) != nil {
		return nil
	}
	if parsed.Subject.CommonName == csr.Spec.Username {
		permissions = append(permissions, permission{"selfnodeclient", "Auto approving self kubelet client certificate after SubjectAccessReview."})
	}
	return append(permissions, permission{"nodeclient", "Auto approving kubelet client certificate after SubjectAccessReview."})
}

func reviewOf(csr *request, subresource string) *authorizationv1.SubjectAccessReview {
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: csr.Spec.Username, UID: csr.Spec.UID, Groups: csr.Spec.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Group: certificatesv1.GroupName, Version: "*", Resource: "certificatesigningrequests", Subresource: subresource, Verb: "create",
		},
	}
	for key, values := range csr.Spec.Extra {
		spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	return &authorizationv1.SubjectAccessReview{Spec: spec}
}
