package serviceaccount

import (
	"bytes"
	"context"
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// Issuer is what goes into a token Secret.
type Issuer struct {
	RootCA []byte
	Mint   func(*corev1.ServiceAccount, *corev1.Secret) (string, error)
}

// NewTokens returns the controller of Secrets of type kubernetes.io/service-account-token.
func NewTokens(env component.Env, issuer Issuer) component.Runnable {
	accounts := informer.CacheOf[*corev1.ServiceAccount](env.Informers.Core().V1().ServiceAccounts())
	secrets := informer.CacheOf[*corev1.Secret](env.Informers.Core().V1().Secrets())
	tokensOf := secrets.Index("service-account", func(secret *corev1.Secret) []string {
		if secret.Type != corev1.SecretTypeServiceAccountToken {
			return nil
		}
		return []string{secret.Namespace + "/" + secret.Annotations[corev1.ServiceAccountNameKey]}
	})

	r := reconcile.NewLiveRunner(env, reconcile.Options{}, func(_ context.Context, key kube.Key) (reconcile.Plan, error) {
		secret := secrets.Get(key.Namespace, key.Name)
		if secret == nil || secret.Type != corev1.SecretTypeServiceAccountToken || secret.DeletionTimestamp != nil {
			return reconcile.Plan{}, nil
		}
		return issuer.plan(secret, accounts.Get(key.Namespace, secret.Annotations[corev1.ServiceAccountNameKey]))
	})
	secrets.OnChange(func(_, current *corev1.Secret) {
		if current != nil && current.Type == corev1.SecretTypeServiceAccountToken {
			r.Add(kube.KeyOf(current))
		}
	})
	accounts.OnChange(func(old, current *corev1.ServiceAccount) {
		if current == nil {
			for _, secret := range tokensOf(kube.KeyOf(old).String()) {
				r.Add(kube.KeyOf(secret))
			}
		}
	})
	return r
}

func (i Issuer) plan(secret *corev1.Secret, account *corev1.ServiceAccount) (p reconcile.Plan, _ error) {
	if uid := secret.Annotations[corev1.ServiceAccountUIDKey]; account == nil || (uid != "" && uid != string(account.UID)) {
		p.Add(reconcile.Delete(secret))
		return p, nil
	}
	next := *secret
	next.Annotations = labels.Merge(secret.Annotations, labels.Set{corev1.ServiceAccountUIDKey: string(account.UID)})
	next.Data = map[string][]byte{}
	maps.Copy(next.Data, secret.Data)
	next.Data[corev1.ServiceAccountRootCAKey], next.Data[corev1.ServiceAccountNamespaceKey] = i.RootCA, []byte(secret.Namespace)
	if len(next.Data[corev1.ServiceAccountTokenKey]) == 0 {
		if i.Mint == nil {
			return p, errors.New("this control plane has no key for service account tokens")
		}
		token, err := i.Mint(account, secret)
		if err != nil {
			return p, err
		}
		next.Data[corev1.ServiceAccountTokenKey] = []byte(token)
	}
	if !maps.EqualFunc(next.Data, secret.Data, bytes.Equal) {
		p.Add(reconcile.Update(&next))
	}
	return p, nil
}
