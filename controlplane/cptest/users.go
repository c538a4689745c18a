package cptest

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// tokenSeconds is long enough for any Advance.
const tokenSeconds = 1 << 31

// User returns a client configuration for a user who may do just what RBAC grants them.
func (c *Cluster) User(name string, groups ...string) (config *rest.Config) {
	c.t.Helper()
	c.must("adding user "+name, func(context.Context) (err error) {
		config, err = c.cluster.UserConfig(name, groups...)
		return err
	})
	return config
}

// ServiceAccount returns a client configuration with a token of the service
// account, which it makes if it is missing. Run an operator with it to test its RBAC.
func (c *Cluster) ServiceAccount(namespace, name string) *rest.Config {
	c.t.Helper()
	config, accounts := rest.AnonymousClientConfig(c.RESTConfig()), c.client.CoreV1().ServiceAccounts(namespace)
	c.must("getting a token of "+namespace+"/"+name, func(ctx context.Context) error {
		_, err := accounts.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			_, err = accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenSeconds))}}
		if request, err = accounts.CreateToken(ctx, name, request, metav1.CreateOptions{}); err == nil {
			config.BearerToken = request.Status.Token
		}
		return err
	})
	return config
}
