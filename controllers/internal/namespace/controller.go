// Package namespace deletes the contents of terminating namespaces, and then removes their finalizer.
package namespace

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// remoteRetry is how often aggregated API servers are polled, since they may not support watch.
const remoteRetry = 5 * time.Second

// New returns the namespace controller.
func New(env component.Env) component.Runnable {
	namespaces := informer.CacheOf[*corev1.Namespace](env.Informers.Core().V1().Namespaces())
	// A deleted namespace counts as terminating too. A create that was admitted just before the deletion may be stored
	// after the namespace is gone, and that object must be deleted as well.
	terminating := func(ns *corev1.Namespace) bool { return ns == nil || ns.DeletionTimestamp != nil }

	client := metadata.NewForConfigOrDie(env.Config)

	r := reconcile.NewLiveRunner(env, reconcile.Options{}, func(ctx context.Context, name string) (reconcile.Plan, error) {
		ns := namespaces.Get("", name)
		if !terminating(ns) {
			return reconcile.Plan{}, nil
		}
		var s state
		for _, resource := range env.Catalog.Resources() {
			if resource.Namespaced {
				s.add(resource, env.Catalog.List(resource.GroupResource(), name))
			}
		}
		remote, undiscovered := env.Aggregated()
		stored := len(s.contents)
		s.undiscovered = undiscovered
		for _, resource := range remote {
			objects, err := list(ctx, client, resource, name)
			s.failure = cmp.Or(s.failure, err)
			s.add(resource, objects)
		}
		now := env.Clock.Now()
		p := plan(now, ns, s, confirmTerminating(env.API, name))
		if ns != nil && (len(s.contents) > stored || s.incomplete()) {
			p.RequeueAt(now.Add(remoteRetry))
		}
		return p, nil
	})
	namespaces.OnChange(func(_, current *corev1.Namespace) {
		if current != nil && terminating(current) {
			r.Add(current.Name)
		}
	})
	env.Catalog.OnChange(func(resource kube.Resource, old, current kube.Object) {
		if resource.Kind == "APIService" {
			for _, ns := range slices.DeleteFunc(namespaces.List(), func(ns *corev1.Namespace) bool { return !terminating(ns) }) {
				r.Add(ns.Name)
			}
		}
		if !resource.Namespaced || (old != nil && current != nil && slices.Equal(old.GetFinalizers(), current.GetFinalizers())) {
			return
		}
		if current == nil {
			current = old
		}
		if name := current.GetNamespace(); terminating(namespaces.Get("", name)) {
			r.Add(name)
		}
	})
	r.RetryWhenAdmissionChanges()
	return r
}

// list returns an aggregated API server's objects in a namespace.
func list(ctx context.Context, client metadata.Interface, resource kube.Resource, namespace string) (objects []kube.Object, _ error) {
	all, err := client.Resource(resource.GroupVersionResource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for i := range all.Items {
		objects = append(objects, &all.Items[i])
	}
	return objects, nil
}

// confirmTerminating fails if the namespace has been recreated, because the objects just listed may belong to the new
// one.
func confirmTerminating(api kube.API, name string) reconcile.Write {
	like := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	return reconcile.Do("confirm", like, func(ctx context.Context) error {
		live, err := api.Get(ctx, like)
		switch {
		case apierrors.IsNotFound(err):
			return nil
		case err == nil && live.GetDeletionTimestamp() == nil:
			return apierrors.NewConflict(corev1.Resource("namespaces"), name, errors.New("it has been created again"))
		}
		return err
	})
}
