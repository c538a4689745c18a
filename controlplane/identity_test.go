package controlplane

import (
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/controlplane/internal/pki"
)

func withCertificate(pair *pki.Pair) func(*rest.Config) {
	return func(config *rest.Config) { config.CertData, config.KeyData = pair.CertificatePEM, pair.KeyPEM }
}

func TestWhoMayReadWhat(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	stranger := got(got(pki.NewAuthority("minicp-ca")).Client("admin", "system:masters"))
	paths := []string{"/healthz", "/livez", "/readyz", "/version", "/apis", "/openapi/v3", "/api/v1/pods", "/metrics", "/metrics/minicp", "/debug/pprof/"}
	for name, who := range map[string]struct {
		client  kubernetes.Interface
		allowed int // so many of the paths
		refusal func(error) bool
	}{
		"the administrator":   {c.Interface, len(paths), nil},
		"a user":              {c.as(withCertificate(got(c.keys.Authority.Client("alice")))), 6, apierrors.IsForbidden},
		"nobody":              {c.as(func(*rest.Config) {}), 4, apierrors.IsForbidden},
		"another CA's client": {c.as(withCertificate(stranger)), 0, apierrors.IsUnauthorized},
		"a made-up token":     {c.as(func(config *rest.Config) { config.BearerToken = "a.b.c" }), 0, apierrors.IsUnauthorized},
	} {
		for i, path := range paths {
			_, err := who.client.CoreV1().RESTClient().Get().AbsPath(path).DoRaw(c.ctx)
			if i < who.allowed && err != nil || i >= who.allowed && !who.refusal(err) {
				t.Errorf("%s gets %s: %v", name, path, err)
			}
		}
	}
}

func TestRBACHoldsAtOnceAndCannotBeEscalated(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	config := c.RESTConfig()
	config.Impersonate.UserName = "alice"
	alice := got(kubernetes.NewForConfig(config))
	bind := func(by kubernetes.Interface, role string) error {
		_, err := by.RbacV1().RoleBindings("default").Create(c.ctx, &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: role}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "alice"}},
		}, metav1.CreateOptions{})
		return err
	}
	may := func(namespace, verb, resource string) bool {
		return got(alice.AuthorizationV1().SelfSubjectAccessReviews().Create(c.ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Resource: resource}},
		}, metav1.CreateOptions{})).Status.Allowed
	}
	must(t, bind(c, "view"))
	if !may("default", "list", "pods") || may("default", "list", "secrets") || may("kube-system", "list", "pods") {
		t.Error("view is not pods without secrets, in its namespace alone")
	}
	must(t, bind(c, "admin"))
	must(t, bind(alice, "edit"))
	wantError(t, bind(alice, "cluster-admin"), "attempting to grant RBAC permissions not currently held")
	_, err := alice.RbacV1().Roles("default").Create(c.ctx, &rbacv1.Role{
		ObjectMeta: metav1.ObjectMeta{Name: "more"}, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"resourcequotas"}, Verbs: []string{"delete"}}},
	}, metav1.CreateOptions{})
	wantError(t, err, `{APIGroups:[""], Resources:["resourcequotas"], Verbs:["delete"]}`)
}

func TestTokensDieWithWhatTheyAreBoundTo(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	c.given(`{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: a, image: a}]}}
---
{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: s, annotations: {kubernetes.io/service-account.name: default}}}`)
	issue := func(spec authenticationv1.TokenRequestSpec) string {
		return got(c.CoreV1().ServiceAccounts("default").CreateToken(c.ctx, "default", &authenticationv1.TokenRequest{Spec: spec}, metav1.CreateOptions{})).Status.Token
	}
	works := func(token string) bool {
		review, err := c.as(func(config *rest.Config) { config.BearerToken = token }).AuthenticationV1().SelfSubjectReviews().
			Create(c.ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		return err == nil && review.Status.UserInfo.Username == "system:serviceaccount:default:default"
	}
	plain, vault := issue(authenticationv1.TokenRequestSpec{}), issue(authenticationv1.TokenRequestSpec{Audiences: []string{"vault"}})
	bound := issue(authenticationv1.TokenRequestSpec{BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: "p"}})
	legacy := string(got(c.CoreV1().Secrets("default").Get(c.ctx, "s", metav1.GetOptions{})).Data["token"])
	check := func(when string, want [4]bool) {
		t.Helper()
		if have := [4]bool{works(plain), works(bound), works(legacy), works(vault)}; have != want {
			t.Errorf("%s, the plain, bound, legacy and foreign tokens work: %v, want %v", when, have, want)
		}
	}
	check("at first", [4]bool{true, true, true, false})
	if review := got(c.AuthenticationV1().TokenReviews().Create(c.ctx, &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: vault, Audiences: []string{"vault"}},
	}, metav1.CreateOptions{})); !review.Status.Authenticated {
		t.Errorf("a review for the token's audience says %+v", review.Status)
	}
	must(t, c.CoreV1().Pods("default").Delete(c.ctx, "p", *metav1.NewDeleteOptions(0)))
	check("without the pod", [4]bool{true, false, true, false})
	must(t, c.Advance(c.ctx, 2*time.Hour))
	check("two hours on", [4]bool{false, false, true, false})
	must(t, c.CoreV1().Secrets("default").Delete(c.ctx, "s", metav1.DeleteOptions{}))
	check("without the Secret", [4]bool{})
}
