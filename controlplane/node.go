package controlplane

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/nodedevices"
	"github.com/minicp-dev/minicp/kubeletsim"
)

// NodePool is a group of identical nodes, named NAME-0, NAME-1 and so on. It has a Name and a Count, and optionally
// Capacity, Allocatable, Labels, Taints, Zones and Devices.
type NodePool = kubeletsim.NodePool

// Devices are some identical devices on each node of a pool. They have a Driver, and optionally a Count, Attributes,
// Capacity, Shared, ExtendedResourceName and NoClass.
type Devices = nodedevices.Group

// DeviceAttribute has one of StringValue, IntValue, BoolValue and VersionValue.
type DeviceAttribute = nodedevices.Attribute

// RestartOptions say how a kubelet restarts.
type RestartOptions struct {
	// ForgetProbes discards the probe results, as older kubelets did. For a moment, Ready pods turn unready and unready
	// pods turn Ready.
	ForgetProbes bool
}

var errNoKubelets = errors.New(`the cluster has no kubelets: switch "kubelet" on in Config.Controllers`)

// AddNodes adds pool.Count nodes under the pool's first free names, and returns the names.
func (c *Cluster) AddNodes(ctx context.Context, pool NodePool) (names []string, _ error) {
	if c.fleet == nil {
		return nil, errNoKubelets
	}
	err := c.write(ctx, func() (err error) {
		names, err = kubeletsim.Add(ctx, c.env.Client().CoreV1().Nodes(), pool)
		return err
	})
	return names, err
}

// RemoveNode deletes a node. The pod garbage collector then deletes its pods.
func (c *Cluster) RemoveNode(ctx context.Context, name string) error {
	return c.write(ctx, func() error { return c.env.Client().CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}) })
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
	return c.write(ctx, func() error { return kubeletsim.SendCommand(ctx, c.env.Client().CoreV1().Nodes(), name, command) })
}
