// Package rootca publishes the API server's certificate authority in every namespace.
package rootca

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

const (
	name                  = "kube-root-ca.crt"
	descriptionAnnotation = "kubernetes.io/description"
	description           = "The certificate authority that verifies this cluster's API server."
)

// New returns the publisher of a CA, given as PEM.
func New(env component.Env, ca []byte) component.Runnable {
	namespaces := informer.CacheOf[*corev1.Namespace](env.Informers.Core().V1().Namespaces())
	configMaps := informer.CacheOf[*corev1.ConfigMap](env.Informers.Core().V1().ConfigMaps())
	data := map[string]string{corev1.ServiceAccountRootCAKey: string(ca)}

	r := reconcile.NewRunner(env, reconcile.Options{}, func(_ time.Time, key kube.Key) reconcile.Plan {
		return plan(namespaces.Get("", key.Name), configMaps.Get(key.Name, name), data)
	})
	reconcile.For(r, namespaces)
	configMaps.OnChange(func(old, current *corev1.ConfigMap) {
		if changed := informer.Latest(old, current); changed.Name == name {
			r.Add(kube.Key{Name: changed.Namespace})
		}
	})
	return r
}

func plan(ns *corev1.Namespace, published *corev1.ConfigMap, data map[string]string) (p reconcile.Plan) {
	described := labels.Set{descriptionAnnotation: description}
	switch {
	case ns == nil || ns.DeletionTimestamp != nil:
	case published == nil:
		p.Add(reconcile.Create(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: name, Annotations: described}, Data: data,
		}))
	case !maps.Equal(published.Data, data) || published.Annotations[descriptionAnnotation] == "":
		next := *published
		next.Data, next.Annotations = data, labels.Merge(published.Annotations, described)
		p.Add(reconcile.Update(&next))
	}
	return p
}
