package controlplane

import "errors"

var errNoKubelets = errors.New(`the cluster has no kubelets: switch "kubelet" on in Config.Controllers`)

// StopNode silences a node's kubelet, as a crash or a lost network would.
func (c *Cluster) StopNode(name string) error {
	if c.fleet == nil {
		return errNoKubelets
	}
	c.fleet.Stop(name)
	return nil
}

// StartNode undoes StopNode.
func (c *Cluster) StartNode(name string) error {
	if c.fleet == nil {
		return errNoKubelets
	}
	c.fleet.Start(name)
	return nil
}
