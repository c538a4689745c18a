package apiserver

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/controller/apiapproval"
	"k8s.io/apiextensions-apiserver/pkg/controller/establish"
	"k8s.io/apiextensions-apiserver/pkg/controller/finalizer"
	"k8s.io/apiextensions-apiserver/pkg/controller/nonstructuralschema"
	"k8s.io/apiextensions-apiserver/pkg/controller/status"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/minicp-dev/minicp/internal/informer"
)

const (
	// crdControllersIdleTimeout is how long the controllers go on after the last change of a CRD.
	crdControllersIdleTimeout = time.Minute
	crdControllerWorkers      = 5
)

// runControllers runs the library's controllers, which set a CRD's conditions and finalize it, only while they may have
// work. Each has a work queue that ticks twice a second, which in a bubble would be most of the cost of a simulated day.
func (c *crdServer) runControllers(ctx context.Context) {
	for {
		select {
		case <-c.work:
		case <-ctx.Done():
			return
		}
		running, stop := context.WithCancel(ctx)
		var controllers sync.WaitGroup
		c.startControllers(running, &controllers)
		c.awaitSettled(ctx)
		stop()
		controllers.Wait()
	}
}

func (c *crdServer) awaitSettled(ctx context.Context) {
	for {
		select {
		case <-c.work:
		case <-time.After(crdControllersIdleTimeout):
			// A lister does not fail.
			crds, _ := c.lister.List(labels.Everything())
			if !slices.ContainsFunc(crds, func(crd *apiextensionsv1.CustomResourceDefinition) bool { return !isSettled(crd) }) {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// isSettled tells whether the controllers have nothing left to do for a CRD.
func isSettled(crd *apiextensionsv1.CustomResourceDefinition) bool {
	reviewed := !apihelpers.IsProtectedCommunityGroup(crd.Spec.Group) ||
		apihelpers.FindCRDCondition(crd, apiextensionsv1.KubernetesAPIApprovalPolicyConformant) != nil
	return reviewed && crd.DeletionTimestamp == nil && apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) &&
		equality.Semantic.DeepEqual(crd.Spec.Names, crd.Status.AcceptedNames)
}

func (c *crdServer) startControllers(ctx context.Context, controllers *sync.WaitGroup) {
	config := c.server.inMemory.Config(Self())
	config.ContentType, config.UserAgent = runtime.ContentTypeProtobuf, crdControllersAgent
	// This cannot fail, as the server's other clients have the same configuration.
	client := crdclient.NewForConfigOrDie(config)
	informers := c.newInformers(prepareForControllers)
	crds := informers.Apiextensions().V1().CustomResourceDefinitions()

	naming, establishing := status.NewNamingConditionController(klog.Background(), crds, client), establish.NewEstablishingController(crds, client)
	structural := nonstructuralschema.NewConditionController(crds, client)
	approval := apiapproval.NewKubernetesAPIApprovalPolicyConformantConditionController(crds, client)
	finalizing := finalizer.NewCRDFinalizer(crds, client, c.handler)
	informer.CacheOf[*apiextensionsv1.CustomResourceDefinition](crds).OnChange(func(_, crd *apiextensionsv1.CustomResourceDefinition) {
		if crd != nil {
			establishing.QueueCRD(crd.Name, 0)
		}
	})
	informers.Start(ctx.Done())
	// The controllers would poll for this. They run even if it fails, because only that shuts their work queues down.
	cache.WaitFor(ctx, "", crds.Informer().HasSyncedChecker())
	controllers.Go(func() { naming.RunWithContext(ctx) })
	controllers.Go(func() { establishing.RunWithContext(ctx) })
	controllers.Go(func() { structural.RunWithContext(crdControllerWorkers, ctx) })
	controllers.Go(func() { approval.RunWithContext(crdControllerWorkers, ctx) })
	controllers.Go(func() { finalizing.RunWithContext(crdControllerWorkers, ctx) })
	controllers.Go(informers.Shutdown)
}

// prepareForControllers leaves a CRD's schemas packed, so they pass as structural. Validation has
// made sure of that, unless the CRD was marked otherwise before, as one from an imported cluster may be.
func prepareForControllers(crd *apiextensionsv1.CustomResourceDefinition) (*apiextensionsv1.CustomResourceDefinition, error) {
	if apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.NonStructuralSchema) {
		return crdSchemas.Unpack(crd)
	}
	return crd, nil
}

// stoppedEstablisher is for the library's handler, which insists on a controller to queue CRDs in.
func (c *crdServer) stoppedEstablisher() *establish.EstablishingController {
	controller := establish.NewEstablishingController(c.newInformers(nil).Apiextensions().V1().CustomResourceDefinitions(), nil)
	ctx, stop := context.WithCancel(klog.NewContext(context.Background(), logr.Discard()))
	stop()
	controller.RunWithContext(ctx)
	return controller
}
