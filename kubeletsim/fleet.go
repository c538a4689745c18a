// Package kubeletsim is a fleet of hollow kubelets: they register nodes, renew
// leases and report pods' lives as a kubelet would, and run nothing. It is no
// part of minicp's stable API.
package kubeletsim

import (
	"context"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/controllers/reconcile"
)

// ManagedAnnotation set to "false" keeps a Node from getting a hollow kubelet.
const ManagedAnnotation = "minicp.dev/managed"

// Config sets a fleet up.
type Config struct {
	// Version is what the nodes report as their kubelet's.
	Version string
}

// Fleet plays the kubelet of every managed node, with no goroutine for any of them.
type Fleet struct {
	env        reconcile.Env
	config     Config
	nodes      reconcile.Cache[*corev1.Node]
	leases     reconcile.Cache[*coordinationv1.Lease]
	pods       reconcile.Cache[*corev1.Pod]
	podsOn     func(node string) []*corev1.Pod
	nodeRunner *reconcile.Runner[string]
	podRunner  *reconcile.Runner[reconcile.Key]
	addresses  *addresses

	mu      sync.RWMutex
	stopped sets.Set[string]
}

// New returns a fleet that has begun to take note of the cluster.
func New(env reconcile.Env, config Config) *Fleet {
	core := env.Informers.Core().V1()
	f := &Fleet{
		env: env, config: config, stopped: sets.New[string](), addresses: newAddresses(),
		nodes: reconcile.CacheOf[*corev1.Node](core.Nodes()), pods: reconcile.CacheOf[*corev1.Pod](core.Pods()),
		leases: reconcile.CacheOf[*coordinationv1.Lease](env.Informers.Coordination().V1().Leases()),
	}
	f.podsOn = f.pods.Index("node", func(pod *corev1.Pod) []string { return []string{pod.Spec.NodeName} })
	f.nodeRunner = reconcile.NewRunner(env, reconcile.Options{Workers: 16, Pace: reconcile.Heartbeat}, f.planNode)
	f.podRunner = reconcile.NewRunner(env, reconcile.Options{Workers: 32}, f.planPod)
	f.pods.OnChange(func(old, pod *corev1.Pod) {
		f.addresses.follow(old, pod)
		if pod != nil && pod.Spec.NodeName != "" {
			f.podRunner.Add(reconcile.KeyOf(pod))
		}
	})
	f.nodes.OnChange(func(old, node *corev1.Node) {
		if node == nil {
			return
		}
		f.nodeRunner.Add(node.Name)
		if old == nil || managed(old) != managed(node) || ready(old) != ready(node) {
			f.wakePods(node.Name)
		}
	})
	return f
}

// Run works until ctx ends.
func (f *Fleet) Run(ctx context.Context) { reconcile.Group{f.nodeRunner, f.podRunner}.Run(ctx) }

// Stop silences a node's kubelet.
func (f *Fleet) Stop(node string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stopped.Insert(node)
}

// Start undoes Stop.
func (f *Fleet) Start(node string) {
	f.mu.Lock()
	f.stopped.Delete(node)
	f.mu.Unlock()
	f.nodeRunner.Add(node)
	f.wakePods(node)
}

func (f *Fleet) wakePods(node string) {
	for _, pod := range f.podsOn(node) {
		f.podRunner.Add(reconcile.KeyOf(pod))
	}
}

func managed(node *corev1.Node) bool { return node.Annotations[ManagedAnnotation] != "false" }

// running returns the node, if its kubelet is at work.
func (f *Fleet) running(name string) *corev1.Node {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if node := f.nodes.Get("", name); node != nil && managed(node) && !f.stopped.Has(name) {
		return node
	}
	return nil
}
