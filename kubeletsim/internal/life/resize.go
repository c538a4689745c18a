package life

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/minicp-dev/minicp/controllers/reconcile"
	"github.com/minicp-dev/minicp/kubeletsim/internal/allocation"
)

func (c *container) allocate() {
	c.status.AllocatedResources = c.spec.Resources.Requests
	c.status.Resources = &corev1.ResourceRequirements{Requests: c.spec.Resources.Requests, Limits: c.spec.Resources.Limits}
}

// resized tells whether the spec asks for another amount than the container has.
func (c *container) resized(name corev1.ResourceName) bool {
	differs := func(has, wants resource.Quantity) bool { return has.Cmp(wants) != 0 }
	has, wants := c.status.Resources, c.spec.Resources
	return has != nil && c.status.State.Terminated == nil &&
		(differs(has.Requests[name], wants.Requests[name]) || differs(has.Limits[name], wants.Limits[name]))
}

// resize gives all containers their new resources at once, or none.
func (p *pod) resize() {
	resized := func(c *container) bool { return c.resized(corev1.ResourceCPU) || c.resized(corev1.ResourceMemory) }
	if !slices.ContainsFunc(p.containers, resized) {
		return
	}
	wanted := allocation.Desired(p.Pod)
	if shortages := wanted.Shortages(p.Cluster.Allocated(p.Pod), p.Node); shortages != nil {
		p.resizePending, p.out.NeedsResources = &rejection{corev1.PodReasonDeferred, shortages[0].String()}, true
		return
	}
	p.out.Reserve = &wanted
	for _, c := range p.containers {
		if !resized(c) {
			continue
		}
		if c.running() && slices.ContainsFunc(c.spec.ResizePolicy, func(policy corev1.ContainerResizePolicy) bool {
			return policy.RestartPolicy == corev1.RestartContainer && c.resized(policy.ResourceName)
		}) {
			p.stop(c, specChanged, nil, fmt.Sprintf("Container %s resize requires restart", c.spec.Name))
		}
		c.allocate()
	}
	p.out.Events = append(p.out.Events, reconcile.Normal(p.Pod, "ResizeCompleted", "Pod resize completed"))
	p.change()
}
