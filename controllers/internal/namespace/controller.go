// Package namespace empties the namespaces that are being deleted, and then lets them go.
package namespace

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controllers/reconcile"
)

// New returns the namespace controller.
func New(env reconcile.Env) reconcile.Part {
	namespaces := reconcile.CacheOf[*corev1.Namespace](env.Informers.Core().V1().Namespaces())
	// A create that was admitted just before the deletion may land after the
	// namespace has gone. Such an object is swept up as it arrives.
	doomed := func(ns *corev1.Namespace) bool { return ns == nil || ns.DeletionTimestamp != nil }

	r := reconcile.NewRunner(env, reconcile.Options{}, func(now time.Time, name string) reconcile.Plan {
		ns := namespaces.Get("", name)
		if !doomed(ns) {
			return reconcile.Plan{}
		}
		var contents []content
		for _, resource := range env.Catalog.Resources() {
			if !resource.Namespaced {
				continue
			}
			if objects := env.Catalog.List(resource.GroupResource(), name); len(objects) > 0 {
				contents = append(contents, content{resource, objects})
			}
		}
		return plan(now, ns, contents, confirmDoomed(env.API, name))
	})
	namespaces.OnChange(func(_, current *corev1.Namespace) {
		if current != nil && doomed(current) {
			r.Add(current.Name)
		}
	})
	env.Catalog.OnChange(func(resource reconcile.Resource, old, current reconcile.Object) {
		if !resource.Namespaced || (old != nil && current != nil && slices.Equal(old.GetFinalizers(), current.GetFinalizers())) {
			return
		}
		if current == nil {
			current = old
		}
		if name := current.GetNamespace(); doomed(namespaces.Get("", name)) {
			r.Add(name)
		}
	})
	r.RetryWhenAdmissionChanges()
	return r
}

// confirmDoomed fails if the name belongs to a new namespace by now, whose
// objects may be among those just listed.
func confirmDoomed(api reconcile.API, name string) reconcile.Write {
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
