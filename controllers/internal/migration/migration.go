// Package migration runs StorageVersionMigrations: it rewrites every object of a resource in the current storage version.
package migration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	storagemigrationv1 "k8s.io/api/storagemigration/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

type migration = storagemigrationv1.StorageVersionMigration

const (
	running   = string(storagemigrationv1.MigrationRunning)
	succeeded = string(storagemigrationv1.MigrationSucceeded)
	failed    = string(storagemigrationv1.MigrationFailed)
)

type controller struct {
	env        component.Env
	migrations informer.Cache[*migration]
}

// New returns the controller.
func New(env component.Env) component.Runnable {
	c := &controller{env, informer.CacheOf[*migration](env.Informers.Storagemigration().V1().StorageVersionMigrations())}
	r := reconcile.NewLiveRunner(env, reconcile.Options{Workers: 1}, c.sync)
	reconcile.For(r, c.migrations)
	return r
}

func (c *controller) sync(ctx context.Context, key kube.Key) (p reconcile.Plan, _ error) {
	m := c.migrations.Get("", key.Name).DeepCopy()
	if m == nil || meta.IsStatusConditionTrue(m.Status.Conditions, succeeded) || meta.IsStatusConditionTrue(m.Status.Conditions, failed) {
		return p, nil
	}
	// The resource may be that of a CRD which is about to be created.
	now, resource := c.env.Clock.Now(), schema.GroupResource(m.Spec.Resource)
	if _, known := c.find(resource); !known && now.Before(m.CreationTimestamp.Add(discoveryTimeout)) {
		p.RequeueAt(now.Add(time.Second))
		return p, nil
	}
	set := func(kind string, status metav1.ConditionStatus, reason, message string) {
		meta.SetStatusCondition(&m.Status.Conditions, metav1.Condition{
			Type: kind, Status: status, Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(now),
		})
	}
	if !meta.IsStatusConditionTrue(m.Status.Conditions, running) {
		set(running, metav1.ConditionTrue, "MigrationRunning", "The migration is running")
		m.Status.ResourceVersion = cmp.Or(m.Status.ResourceVersion, m.ResourceVersion)
		p.Add(reconcile.UpdateStatus(m))
		return p, nil
	}
	err := c.migrate(ctx, resource)
	if err != nil && !errors.Is(err, errUnknownResource) && !apierrors.IsInvalid(err) && !apierrors.IsForbidden(err) && !apierrors.IsBadRequest(err) {
		return p, err
	}
	set(running, metav1.ConditionFalse, "MigrationCompleted", "Migration completed")
	if err == nil {
		set(succeeded, metav1.ConditionTrue, "StorageVersionMigrationSucceeded", "Migration completed")
	} else {
		set(failed, metav1.ConditionTrue, "StorageVersionMigrationFailed", err.Error())
	}
	p.Add(reconcile.UpdateStatus(m))
	return p, nil
}

var errUnknownResource = errors.New("resource does not exist in discovery")

// discoveryTimeout is how long a migration waits for its resource to be served.
const discoveryTimeout = time.Minute

func (c *controller) find(wanted schema.GroupResource) (kube.Resource, bool) {
	for _, resource := range c.env.Catalog.Resources() {
		if resource.GroupResource() == wanted {
			return resource, true
		}
	}
	return kube.Resource{}, false
}

// migrate sends each object an empty patch. The API server writes only those whose stored form changes.
func (c *controller) migrate(ctx context.Context, wanted schema.GroupResource) error {
	resource, known := c.find(wanted)
	if !known {
		return errUnknownResource
	}
	objects, err := metadata.NewForConfig(c.env.Config)
	if err != nil {
		return err
	}
	extensions, err := crdclient.NewForConfig(c.env.Config)
	if err != nil {
		return err
	}
	crds := extensions.CustomResourceDefinitions()
	crd, err := crds.Get(ctx, wanted.String(), metav1.GetOptions{})
	custom := err == nil
	if !custom && !apierrors.IsNotFound(err) {
		return err
	}
	for _, obj := range c.env.Catalog.List(wanted, "") {
		_, err := objects.Resource(resource.GroupVersionResource).Namespace(obj.GetNamespace()).
			Patch(ctx, obj.GetName(), types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("migrating %s: %w", kube.KeyOf(obj), err)
		}
	}
	if !custom {
		return nil
	}
	// If the CRD has changed meanwhile, this update conflicts and the migration runs again.
	stored, err := apihelpers.GetCRDStorageVersion(crd)
	if err != nil {
		return err
	}
	crd.Status.StoredVersions = []string{stored}
	apihelpers.SetCRDCondition(crd, apiextensionsv1.CustomResourceDefinitionCondition{
		Type: apiextensionsv1.StorageMigrating, Status: apiextensionsv1.ConditionFalse, ObservedGeneration: crd.Generation,
		Reason: "MigrationSucceeded", Message: "The migration has succeeded and the stored versions have been updated",
	})
	_, err = crds.UpdateStatus(ctx, crd, metav1.UpdateOptions{})
	return err
}
