package ui

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/podsummary"
)

// mirror is what the page keeps of a cluster for as long as one connection lasts.
type mirror struct {
	*cluster
	config      *rest.Config
	client      kubernetes.Interface
	factory     informers.SharedInformerFactory
	nodes, pods cache.SharedIndexInformer
	// slices and claims are nil if they cannot be read.
	slices, claims cache.SharedIndexInformer
	history        history
	twins          twins
	// changes counts those of the cluster.
	changes atomic.Int64
}

// pod is all that the map needs of one.
type pod struct {
	metav1.ObjectMeta
	cell     Pod
	node     string
	requests corev1.ResourceList
}

// Pod is a pod on the map.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Workload is the name of its Deployment or other owner, or else its own.
	Workload string            `json:"workload"`
	Status   string            `json:"status"`
	Health   podsummary.Health `json:"health"`
}

func slimPod(obj any) (any, error) {
	full, ok := obj.(*corev1.Pod)
	if !ok {
		return obj, nil
	}
	p := &pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: full.Namespace, Name: full.Name, ResourceVersion: full.ResourceVersion, Labels: full.Labels},
		cell:       Pod{full.Namespace, full.Name, full.Name, podsummary.Of(full).Status, podsummary.HealthOf(full)}, node: full.Spec.NodeName,
	}
	if owner := metav1.GetControllerOfNoCopy(full); owner != nil {
		p.cell.Workload = strings.TrimSuffix(owner.Name, "-"+full.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	}
	if !podstate.Finished(full) {
		p.requests = corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(1, resource.DecimalSI)}
		maps.Copy(p.requests, podresources.Requests(full))
	}
	return p, nil
}

const byNode = "node"

func newMirror(c *cluster, config *rest.Config) (*mirror, error) {
	fast := rest.CopyConfig(config)
	fast.ContentType, fast.QPS, fast.WarningHandler = runtime.ContentTypeProtobuf, -1, rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(fast)
	if err != nil {
		return nil, err
	}
	m := &mirror{cluster: c, config: config, client: client, factory: informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(slimPod))}
	m.history.wanted, m.history.read = make(chan struct{}), make(chan struct{})
	m.nodes, m.pods = m.factory.Core().V1().Nodes().Informer(), m.factory.Core().V1().Pods().Informer()
	return m, m.pods.AddIndexers(cache.Indexers{byNode: func(obj any) ([]string, error) { return []string{obj.(*pod).node}, nil }})
}

func (m *mirror) ping(ctx context.Context) error {
	return m.client.CoreV1().RESTClient().Get().AbsPath("/version").Timeout(pingTimeout).MaxRetries(0).Do(ctx).Error()
}

// run calls loaded once it has read the cluster, and returns why it can follow it no further.
func (m *mirror) run(ctx context.Context, loaded func()) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer m.dropTwin()
	defer m.factory.Shutdown()
	defer stop(nil)
	devices, err := m.followDevices(ctx)
	if err != nil {
		return err
	}
	var synced []cache.DoneChecker
	for _, followed := range append(devices, m.nodes, m.pods) {
		synced = append(synced, followed.HasSyncedChecker())
		changed := func(any) { m.changed() }
		_, err := followed.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, obj any) { changed(obj) }})
		// Starting over is quicker than the informer's backoff, and also copes with another cluster at the same address.
		if err := cmp.Or(err, followed.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { stop(err) })); err != nil {
			return err
		}
	}
	m.factory.Start(ctx.Done())
	if cache.WaitFor(ctx, "", synced...) {
		loaded()
		stop(m.followHistory(ctx))
	}
	return context.Cause(ctx)
}

func (m *mirror) changed() {
	m.changes.Add(1)
	m.update(nil)
}

// podsOn returns a node's pods in order of name. The empty name gives those without a node.
func (m *mirror) podsOn(node string) (pods []*pod) {
	found, _ := m.pods.GetIndexer().ByIndex(byNode, node)
	for _, obj := range found {
		pods = append(pods, obj.(*pod))
	}
	slices.SortFunc(pods, func(a, b *pod) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	return pods
}
