package controlplane

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/quantity"
	"github.com/minicp-dev/minicp/kubeletsim"
)

// NodePool is a number of alike nodes, named NAME-0, NAME-1 and so on.
type NodePool struct {
	// Name is "node" if it is empty.
	Name  string `json:"name,omitempty"`
	Count int    `json:"count"`
	// Capacity adds to or replaces 32 CPU, 256Gi of memory, 1Ti of ephemeral storage and 110 pods.
	Capacity corev1.ResourceList `json:"capacity,omitempty"`
	Labels   map[string]string   `json:"labels,omitempty"`
	Taints   []corev1.Taint      `json:"taints,omitempty"`
	// Zones are dealt to the nodes in turn. Empty is zone-0, zone-1 and zone-2.
	Zones []string `json:"zones,omitempty"`
}

// RestartOptions say how a kubelet restarts.
type RestartOptions struct {
	// ForgetProbes discards the probe results, as older kubelets did. For a moment, Ready pods turn unready and unready
	// pods turn Ready.
	ForgetProbes bool
}

var errNoKubelets = errors.New(`the cluster has no kubelets: switch "kubelet" on in Config.Controllers`)

// AddNodes adds pool.Count nodes under the pool's first free names, and returns the names.
func (c *Cluster) AddNodes(ctx context.Context, pool NodePool) ([]string, error) {
	if c.fleet == nil {
		return nil, errNoKubelets
	}
	if err := pool.checkCapacity(); err != nil {
		return nil, err
	}
	return kubeletsim.Add(ctx, c.env.Client.CoreV1().Nodes(), kubeletsim.NodePool(pool))
}

// RemoveNode deletes a node. The pod garbage collector then deletes its pods.
func (c *Cluster) RemoveNode(ctx context.Context, name string) error {
	return c.env.Client.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{})
}

// StopNode stops a node's kubelet, as a crash or a network partition would.
func (c *Cluster) StopNode(ctx context.Context, name string) error {
	return c.sendCommand(ctx, name, kubeletsim.Stop)
}

// StartNode undoes StopNode.
func (c *Cluster) StartNode(ctx context.Context, name string) error {
	return c.sendCommand(ctx, name, kubeletsim.Start)
}

// RestartNode restarts a node's kubelet. Its containers go on running.
func (c *Cluster) RestartNode(ctx context.Context, name string, options RestartOptions) error {
	if options.ForgetProbes {
		return c.sendCommand(ctx, name, kubeletsim.RestartForgettingProbes)
	}
	return c.sendCommand(ctx, name, kubeletsim.Restart)
}

func (c *Cluster) sendCommand(ctx context.Context, name string, command kubeletsim.Command) error {
	if c.fleet == nil {
		return errNoKubelets
	}
	return kubeletsim.SendCommand(ctx, c.env.Client.CoreV1().Nodes(), name, command)
}

func (p NodePool) checkCapacity() error {
	for name, amount := range p.Capacity {
		if err := quantity.Check(amount); err != nil {
			return fmt.Errorf("node pool %q, capacity of %s: %w", p.Name, name, err)
		}
	}
	return nil
}
