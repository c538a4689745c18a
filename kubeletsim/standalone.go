package kubeletsim

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/kubeletsim/internal/checkpoint"
)

// RunStandalone runs the pool's kubelets against any cluster until ctx ends, and calls ready once the nodes are
// registered. config.Name must be set, so that the fleet touches no other node.
func RunStandalone(ctx context.Context, restConfig *rest.Config, config Config, pool NodePool, log logr.Logger, ready func(warning error)) (err error) {
	if config.Checkpoint != "" {
		if err := checkpoint.CheckPath(config.Checkpoint); err != nil {
			return err
		}
	}
	// Informers retry a 403 for ever, so stop waiting for the caches on the first one.
	syncing, forbid := context.WithCancelCause(ctx)
	defer forbid(nil)
	restConfig = rest.CopyConfig(restConfig)
	restConfig.Wrap(func(next http.RoundTripper) http.RoundTripper { return forbiddenReporter{next, forbid} })
	env, err := component.Connect(restConfig, "kubelet", log)
	if err != nil {
		return err
	}
	// A credential plugin is asked for a new token after a 401.
	if err := retry.OnError(retry.DefaultBackoff, apierrors.IsUnauthorized, func() error {
		_, err := env.Client().CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 1})
		return err
	}); err != nil {
		return fmt.Errorf("cannot list the cluster's nodes: %w", err)
	}
	version, err := env.Client().Discovery().ServerVersion()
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
	if synced := env.Informers.WaitForCacheSyncWithContext(syncing); ctx.Err() != nil {
		return nil
	} else if synced.Err != nil || syncing.Err() != nil {
		return context.Cause(syncing)
	}
	// Event handlers may lag behind the caches. Record the addresses and resources in use before allocating any.
	for _, pod := range fleet.pods.List() {
		fleet.podChanged(nil, pod)
	}
	for _, node := range fleet.nodes.List() {
		fleet.nodeChanged(nil, node)
	}
	warning := fleet.Warning()
	running.Go(func() { component.Group{fleet, env.Events}.Run(ctx) })
	if err := fleet.Register(ctx, pool); err != nil && ctx.Err() == nil {
		return err
	}
	ready(warning)
	<-ctx.Done()
	return nil
}

// forbiddenReporter reports each request that gets a 403.
type forbiddenReporter struct {
	next   http.RoundTripper
	report func(error)
}

func (f forbiddenReporter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := f.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusForbidden {
		f.report(fmt.Errorf("reading %s is forbidden: hollow kubelets need to list and watch it in all namespaces", request.URL.Path))
	}
	return response, err
}

// ServedByMinicp reports whether a server is minicp, by looking for the PodBehavior API.
func ServedByMinicp(server discovery.ServerResourcesInterface) (bool, error) {
	_, err := server.ServerResourcesForGroupVersion(behavior.GroupVersion.String())
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// InStandaloneFleet reports whether RunStandalone registered a node.
func InStandaloneFleet(node *corev1.Node) bool {
	return node.Annotations[fleetAnnotation] != "" && Simulated(node)
}

// behaviorInformer returns nil for a server that is not minicp.
func behaviorInformer(env component.Env) (cache.SharedIndexInformer, error) {
	if own, err := ServedByMinicp(env.Client().Discovery()); !own {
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
