package life

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/kubeletsim/internal/allocation"
)

// podResources returns status.resources for a pod that has been allocated what its spec asks for.
func podResources(pod *corev1.Pod) *corev1.ResourceRequirements {
	options := resourcehelper.PodResourcesOptions{ExcludeOverhead: true}
	nilIfEmpty := func(list corev1.ResourceList) corev1.ResourceList {
		if len(list) == 0 {
			return nil
		}
		return list
	}
	if only := podresources.OnlyContainer(pod); only != nil {
		return &corev1.ResourceRequirements{Requests: nilIfEmpty(only.Requests), Limits: nilIfEmpty(only.Limits)}
	}
	return &corev1.ResourceRequirements{Requests: nilIfEmpty(resourcehelper.PodRequests(pod, options)), Limits: nilIfEmpty(resourcehelper.PodLimits(pod, options))}
}

// reserve allocates to the pod what its spec asks for.
func (p *pod) reserve(wanted *allocation.Allocation) {
	p.out.Reserve = wanted
	if p.status.Resources != nil || features.Enabled(features.InPlacePodLevelResourcesVerticalScaling) {
		p.status.Resources = podResources(p.Pod)
		p.status.AllocatedResources = p.status.Resources.Requests
	}
}

func (c *container) allocate() {
	if !features.Enabled(features.InPlacePodVerticalScaling) {
		return
	}
	c.status.AllocatedResources = c.spec.Resources.Requests
	c.status.Resources = &corev1.ResourceRequirements{Requests: c.spec.Resources.Requests, Limits: c.spec.Resources.Limits}
}

// resized reports whether the spec and the status disagree on the container's amount of a resource.
func (c *container) resized(name corev1.ResourceName) bool {
	differs := func(has, wants resource.Quantity) bool { return has.Cmp(wants) != 0 }
	has, wants := c.status.Resources, c.spec.Resources
	return has != nil && (differs(has.Requests[name], wants.Requests[name]) || differs(has.Limits[name], wants.Limits[name]))
}

func (p *pod) needsResize(c *container) bool {
	return (c.resized(corev1.ResourceCPU) || c.resized(corev1.ResourceMemory)) && !p.finished(c) && c.Stop.Cause != resizing
}

func (p *pod) resizeInProgress() bool {
	return slices.ContainsFunc(p.containers, func(c *container) bool { return c.Stop.Cause == resizing })
}

// resize applies an in-place resize to the pod and all its containers, or defers all of it.
func (p *pod) resize() {
	podResized := p.Generation > 1 && p.status.Resources != nil && !equality.Semantic.DeepEqual(p.status.Resources, podResources(p.Pod))
	if p.resizePending != nil || !podResized && !slices.ContainsFunc(p.containers, p.needsResize) {
		return
	}
	wanted := allocation.Desired(p.Pod)
	if shortages := wanted.Shortages(p.Cluster.Allocated(p.Pod), p.Node); shortages != nil {
		p.resizePending, p.out.NeedsResources = &rejection{corev1.PodReasonDeferred, shortages[0].String()}, true
		if old := podstate.Condition(&p.Status, corev1.PodResizePending); old == nil || tracksGeneration() && old.ObservedGeneration != p.Generation {
			p.out.Events = append(p.out.Events,
				recorder.Warning(p.Pod, "ResizeDeferred", "Pod resize OutOf%s: %s", shortages[0].Resource, p.resizeSummary(p.resizePending.message)))
		}
		return
	}
	p.reserve(&wanted)
	p.out.Events = append(p.out.Events, recorder.Normal(p.Pod, "ResizeStarted", "Pod resize started: %s", p.resizeSummary("")))
	for _, c := range p.containers {
		switch {
		case !p.needsResize(c):
		case c.running() && slices.ContainsFunc(c.spec.ResizePolicy, func(policy corev1.ContainerResizePolicy) bool {
			return policy.RestartPolicy == corev1.RestartContainer && c.resized(policy.ResourceName)
		}):
			c.status.AllocatedResources = c.spec.Resources.Requests
			p.stop(c, resizing, nil, fmt.Sprintf("Container %s resize requires restart", c.spec.Name))
		default:
			c.allocate()
		}
	}
	p.reportResized()
	p.markChanged()
}

// finishResize applies the new resources of a container whose resize required a restart.
func (p *pod) finishResize(c *container) {
	if p.resizePending == nil {
		c.allocate()
		p.reportResized()
	}
}

func (p *pod) reportResized() {
	if !p.resizeInProgress() {
		p.out.Events = append(p.out.Events, recorder.Normal(p.Pod, "ResizeCompleted", "Pod resize completed: %s", p.resizeSummary("")))
	}
}

// resizeSummary is the JSON with which a resize's events end.
func (p *pod) resizeSummary(problem string) []byte {
	type entry struct {
		Name      string                      `json:"name"`
		Resources corev1.ResourceRequirements `json:"resources"`
	}
	entries := func(containers []corev1.Container) (list []entry) {
		for i := range containers {
			// Copy, because encoding a Quantity writes its cached string, and the pod is shared.
			list = append(list, entry{containers[i].Name, *containers[i].Resources.DeepCopy()})
		}
		return list
	}
	text, _ := json.Marshal(struct { // Nothing in it can fail to encode.
		InitContainers []entry `json:"initContainers,omitempty"`
		Containers     []entry `json:"containers"`
		Generation     int64   `json:"generation"`
		Error          string  `json:"error,omitempty"`
	}{entries(p.Spec.InitContainers), entries(p.Spec.Containers), p.Generation, problem})
	return text
}
