package kubeletsim

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/controllers/reconcile"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

// RunStandalone plays the pool's nodes on any cluster until ctx ends, and calls
// ready once they are registered. config.Name keeps it off all other nodes.
func RunStandalone(ctx context.Context, access *rest.Config, config Config, pool Pool, log logr.Logger, ready func(warning error)) (err error) {
	env, err := reconcile.Connect(access, "kubelet", log)
	if err != nil {
		return err
	}
	// Informers would retry a refusal for ever, and say nothing.
	if _, err := env.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return fmt.Errorf("cannot list the cluster's nodes: %w", err)
	}
	version, err := env.Client.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	config.Version = version.GitVersion
	if config.Behaviors, err = behaviorInformer(env); err != nil {
		return err
	}
	fleet := New(env, config)

	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer func() {
		stop()
		running.Wait()
		env.Informers.Shutdown()
		env.Clock.Stop()
		err = errors.Join(err, fleet.Close())
	}()
	env.Informers.StartWithContext(ctx)
	if env.Informers.WaitForCacheSyncWithContext(ctx).Err != nil {
		return nil
	}
	// The handlers may lag behind the caches, and what is taken must be known before anything is given out.
	for _, pod := range fleet.pods.List() {
		fleet.podChanged(nil, pod)
	}
	for _, node := range fleet.nodes.List() {
		fleet.nodeChanged(nil, node)
	}
	warning := fleet.Warning()
	running.Go(func() { reconcile.Group{fleet, env.Events}.Run(ctx) })
	if err := fleet.Register(ctx, pool); err != nil && ctx.Err() == nil {
		return err
	}
	ready(warning)
	<-ctx.Done()
	return nil
}

// behaviorInformer returns nil for a server that is not minicp.
func behaviorInformer(env reconcile.Env) (cache.SharedIndexInformer, error) {
	if _, err := env.Client.Discovery().ServerResourcesForGroupVersion(behavior.GroupVersion.String()); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := behavior.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config := rest.CopyConfig(env.Config)
	config.APIPath, config.GroupVersion = "/apis", &behavior.GroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return env.Informers.InformerFor(&behavior.PodBehavior{}, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
		return cache.NewSharedIndexInformer(cache.NewListWatchFromClient(client, "podbehaviors", "", fields.Everything()), &behavior.PodBehavior{}, 0, cache.Indexers{})
	}), nil
}
