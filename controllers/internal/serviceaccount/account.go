// Package serviceaccount gives every namespace its default service account, and
// fills in the Secrets that ask for an account's token.
package serviceaccount

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

const defaultName = "default"

// New returns the controller of default service accounts.
func New(env component.Env) component.Runnable {
	namespaces := informer.CacheOf[*corev1.Namespace](env.Informers.Core().V1().Namespaces())
	accounts := informer.CacheOf[*corev1.ServiceAccount](env.Informers.Core().V1().ServiceAccounts())

	r := reconcile.NewRunner(env, reconcile.Options{}, func(_ time.Time, key kube.Key) (p reconcile.Plan) {
		if ns := namespaces.Get("", key.Name); ns != nil && ns.DeletionTimestamp == nil && accounts.Get(ns.Name, defaultName) == nil {
			p.Add(reconcile.Create(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: defaultName}}))
		}
		return p
	})
	reconcile.For(r, namespaces)
	accounts.OnChange(func(old, current *corev1.ServiceAccount) {
		if current == nil && old.Name == defaultName {
			r.Add(kube.Key{Name: old.Namespace})
		}
	})
	return r
}
