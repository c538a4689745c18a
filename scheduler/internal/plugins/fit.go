package plugins

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/minicp-dev/minicp/scheduler/framework"
)

// NodeResourcesFit keeps a node's requests within what it has, and scores by how full it would be.
type NodeResourcesFit struct {
	nodeLocal
	// Ignored and IgnoredGroups name extended resources that somebody else accounts for.
	Ignored, IgnoredGroups []string
	Strategy               Strategy
	Devices                DeviceResources
}

// DeviceResources are the extended resources that device classes back, on the nodes that do not list them.
type DeviceResources interface {
	Backs(name corev1.ResourceName) bool
	Usage(name corev1.ResourceName, node *corev1.Node) (total, allocated int64)
}

// Name implements framework.Plugin.
func (NodeResourcesFit) Name() string { return "NodeResourcesFit" }

// FitFilter is NodeResourcesFit's filter.
type FitFilter struct {
	wants []framework.Amount
	// backed are left to DynamicResources on a node that has none of them.
	backed []corev1.ResourceName
	// statuses has one for each set of shortages met so far.
	statuses map[shortages]*framework.Status
}

type shortages struct {
	of           uint64 // a bit for each of wants; the 64th stands for all the rest
	unresolvable bool
}

// PreFilter implements framework.FilterPlugin.
func (p NodeResourcesFit) PreFilter(pod *framework.PodInfo, _ framework.Snapshot) (framework.Filter, *framework.Status) {
	wants := append([]framework.Amount{
		{Name: corev1.ResourcePods, Value: 1},
		{Name: corev1.ResourceCPU, Value: pod.Requests.MilliCPU},
		{Name: corev1.ResourceMemory, Value: pod.Requests.Memory},
		{Name: corev1.ResourceEphemeralStorage, Value: pod.Requests.EphemeralStorage},
	}, pod.Requests.Other...)
	wants = slices.DeleteFunc(wants, func(want framework.Amount) bool {
		group, _, extended := strings.Cut(string(want.Name), "/")
		return want.Value == 0 || extended && (slices.Contains(p.Ignored, string(want.Name)) || slices.Contains(p.IgnoredGroups, group))
	})
	f := &FitFilter{wants: wants, statuses: map[shortages]*framework.Status{}}
	for _, want := range pod.Requests.Other {
		if p.Devices != nil && p.Devices.Backs(want.Name) {
			f.backed = append(f.backed, want.Name)
		}
	}
	return f, nil
}

func (f *FitFilter) delegates(name corev1.ResourceName, allocatable int64) bool {
	return allocatable == 0 && slices.Contains(f.backed, name)
}

// Filter implements framework.Filter.
func (f *FitFilter) Filter(node *framework.NodeInfo) *framework.Status {
	var short shortages
	for i, want := range f.wants {
		if has := node.Allocatable.Get(want.Name); want.Value > has-node.Requested.Get(want.Name) && !f.delegates(want.Name, has) {
			short.of |= 1 << min(i, 63)
			short.unresolvable = short.unresolvable || want.Value > has && want.Name != corev1.ResourcePods
		}
	}
	if short.of == 0 {
		return nil
	}
	status := f.statuses[short]
	if status == nil {
		status = &framework.Status{Unresolvable: short.unresolvable}
		for _, shortage := range f.Shortages(node) {
			if shortage.Name == corev1.ResourcePods {
				status.Reasons = append(status.Reasons, "Too many pods")
			} else {
				status.Reasons = append(status.Reasons, "Insufficient "+string(shortage.Name))
			}
		}
		f.statuses[short] = status
	}
	return status
}

// Shortage is a resource of which a node has too little left.
type Shortage struct {
	Name                     corev1.ResourceName
	Wants, Free, Allocatable int64
}

// Shortages returns what the node lacks.
func (f *FitFilter) Shortages(node *framework.NodeInfo) (all []Shortage) {
	for _, want := range f.wants {
		has := node.Allocatable.Get(want.Name)
		if free := has - node.Requested.Get(want.Name); want.Value > free && !f.delegates(want.Name, has) {
			all = append(all, Shortage{want.Name, want.Value, max(free, 0), has})
		}
	}
	return all
}

// Describe names the pods that use what is short, the biggest users first.
func (f *FitFilter) Describe(node *framework.NodeInfo) (string, []*framework.PodInfo) {
	var facts []string
	var users []*framework.PodInfo
	for _, shortage := range f.Shortages(node) {
		amount := func(value int64) string { return Quantity(shortage.Name, value).String() }
		name := "CPU"
		if shortage.Name != corev1.ResourceCPU {
			name = string(shortage.Name)
		}
		switch {
		case shortage.Name == corev1.ResourcePods:
			facts = append(facts, fmt.Sprintf("all %d pod slots are taken", shortage.Allocatable))
		case shortage.Allocatable == 0:
			facts = append(facts, fmt.Sprintf("wants %s %s, the node has none", amount(shortage.Wants), name))
		default:
			facts = append(facts, fmt.Sprintf("wants %s %s, %s free of %s", amount(shortage.Wants), name, amount(shortage.Free), amount(shortage.Allocatable)))
		}
		if shortage.Wants > shortage.Allocatable {
			continue
		}
		more := slices.DeleteFunc(slices.Clone(node.Pods), func(pod *framework.PodInfo) bool {
			return pod.Requests.Get(shortage.Name) == 0 || slices.Contains(users, pod)
		})
		slices.SortFunc(more, func(a, b *framework.PodInfo) int {
			return cmp.Or(cmp.Compare(b.Requests.Get(shortage.Name), a.Requests.Get(shortage.Name)), cmp.Compare(a.Pod.Name, b.Pod.Name))
		})
		users = append(users, more...)
	}
	return strings.Join(facts, "; "), users
}

// Quantity converts from the scheduler's units.
func Quantity(name corev1.ResourceName, value int64) *resource.Quantity {
	switch {
	case name == corev1.ResourceCPU:
		return resource.NewMilliQuantity(value, resource.DecimalSI)
	case value%1024 == 0 && !strings.Contains(string(name), "/"):
		return resource.NewQuantity(value, resource.BinarySI)
	}
	return resource.NewQuantity(value, resource.DecimalSI)
}
