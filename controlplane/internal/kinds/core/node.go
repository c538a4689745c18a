package core

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/gated"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/nodestate"
)

// Nodes declares Node.
func Nodes() registry.Declaration {
	type T = *corev1.Node
	address := func(kind corev1.NodeAddressType) func(T) string {
		return func(node T) string {
			if i := slices.IndexFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == kind }); i >= 0 {
				return node.Status.Addresses[i].Address
			}
			return cell.None
		}
	}
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "nodes", ShortNames: []string{"no"},
		Default: defaultNode,
		Gated: func() []gated.Field {
			return []gated.Field{
				gated.Fields[corev1.NodeSpec](features.InPlacePodVerticalScalingSchedulerPreemption, "podPreemptionPolicy"),
				gated.Custom(features.SupplementalGroupsPolicy, "features",
					func(s *corev1.NodeStatus) bool {
						return s.Features != nil && s.Features.SupplementalGroupsPolicy != nil
					},
					func(s *corev1.NodeStatus) { s.Features = nil }),
				gated.Fields[corev1.NodeSystemInfo](features.KubeletInUserNamespace, "runningInUserNamespace"),
			}
		},
		Prune:    func(node T) { node.Spec.ConfigSource, node.Status.Config = nil, nil },
		Validate: validateNode, ValidateUpdate: validateNodeUpdate,
		Warnings: func(node T) (warnings []string) {
			if node.Spec.DoNotUseExternalID != "" {
				warnings = append(warnings, "spec.externalID: this field is deprecated, and is unused by Kubernetes")
			}
			for f, text := range check.Each(check.Root().At("spec.podCIDRs"), node.Spec.PodCIDRs) {
				warnings = append(warnings, f.AddressWarnings(*text)...)
			}
			return warnings
		},
		Spec: registry.At(func(node T) *corev1.NodeSpec { return &node.Spec }),
		Status: &registry.Status[T]{
			At: registry.At(func(node T) *corev1.NodeStatus { return &node.Status }), KeptOnCreate: true,
			Validate: func(root *check.Field, node, old T) {
				validateNode(root, node)
				validateNodeUpdate(root, node, old)
			},
		},
		Fields: map[string]func(T) string{"spec.unschedulable": func(node T) string { return strconv.FormatBool(node.Spec.Unschedulable) }},
		Columns: []registry.Column[T]{
			registry.Text("Status", nodeState),
			registry.Text("Roles", nodeRoles),
			registry.Age[T](),
			registry.Text("Version", func(node T) string { return node.Status.NodeInfo.KubeletVersion }),
			registry.Text("Internal-IP", address(corev1.NodeInternalIP)).Wide(),
			registry.Text("External-IP", address(corev1.NodeExternalIP)).Wide(),
			registry.Text("OS-Image", func(node T) string { return cmp.Or(node.Status.NodeInfo.OSImage, cell.Unknown) }).Wide(),
			registry.Text("Kernel-Version", func(node T) string {
				info := &node.Status.NodeInfo
				if !features.Since(35) {
					return cmp.Or(info.KernelVersion, cell.Unknown)
				}
				return strings.TrimSuffix(cmp.Or(info.KernelVersion, cell.Unknown)+" ("+info.Architecture+")", " ()")
			}).Wide(),
			registry.Text("Container-Runtime", func(node T) string { return cmp.Or(node.Status.NodeInfo.ContainerRuntimeVersion, cell.Unknown) }).Wide(),
		},
	}
}

func defaultNode(node *corev1.Node) {
	if len(node.Status.Allocatable) == 0 {
		node.Status.Allocatable = node.Status.Capacity.DeepCopy()
	}
	fill.RoundUp(node.Status.Capacity, node.Status.Allocatable)
	switch spec := &node.Spec; { // the older field wins
	case spec.PodCIDR != "" && (len(spec.PodCIDRs) == 0 || spec.PodCIDRs[0] != spec.PodCIDR):
		spec.PodCIDRs = []string{spec.PodCIDR}
	case len(spec.PodCIDRs) > 0:
		spec.PodCIDR = spec.PodCIDRs[0]
	}
}

func validateNode(root *check.Field, node *corev1.Node) {
	var taints check.Seen[corev1.Taint]
	for f, taint := range check.Each(root.At("metadata.taints"), node.Spec.Taints) {
		f.At("key").Is(taint.Key, check.LabelKey)
		f.At("value").Is(taint.Value, check.LabelValue)
		f.At("effect").TaintEffect(taint.Effect)
		if taints.Repeated(corev1.Taint{Key: taint.Key, Effect: taint.Effect}) {
			twice := field.Duplicate(f.Path(), taint)
			twice.Detail = "taints must be unique by key and effect pair"
			f.Add(twice)
		}
	}
	for name, quantity := range node.Status.Capacity {
		root.At("status.capacity").At(string(name)).ResourceQuantity(name, quantity)
	}
	for name, quantity := range node.Status.Allocatable {
		root.At("status.allocatable").At(string(name)).ResourceQuantity(name, quantity)
	}
	if swap := node.Status.NodeInfo.Swap; swap != nil {
		check.NilOrPositive(root.At("status.nodeInfo.swap.capacity"), swap.Capacity)
	}
	if policy := node.Spec.PodPreemptionPolicy; policy != nil {
		var owners check.Seen[string]
		list := root.At("spec.podPreemptionPolicy.disableResizePreemption")
		list.MaxItems(len(policy.DisableResizePreemption), 20)
		for f, owner := range check.Each(list, policy.DisableResizePreemption) {
			f.Is(*owner, check.LabelKey)
			owners.Unique(f, *owner)
		}
	}
	validateDeclaredFeatures(root.At("status.declaredFeatures"), node.Status.DeclaredFeatures)
	for f, text := range check.Each(root.At("spec.podCIDRs"), node.Spec.PodCIDRs) {
		f.CIDR(*text)
	}
	root.At("spec.podCIDRs").OnePerFamily(node.Spec.PodCIDRs)
}

// featureName is such as Feature or Feature/part.
func featureName(name string) []string {
	feature, part, hasPart := strings.Cut(name, "/")
	isWord := func(word string) bool {
		return word != "" && unicode.IsLetter(rune(word[0])) &&
			!strings.ContainsFunc(word, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	}
	if len(name) > 253 || !isWord(feature) || !unicode.IsUpper(rune(feature[0])) || hasPart && !isWord(part) {
		return []string{"must be an UpperCamelCase name of at most 253 characters, optionally followed by a slash and a camelCase name"}
	}
	return nil
}

func validateDeclaredFeatures(list *check.Field, features []string) {
	for i, name := range features {
		f := list.Index(i)
		f.Is(name, featureName)
		if i > 0 && name == features[i-1] {
			f.Duplicate(name)
		} else if i > 0 && name < features[i-1] {
			f.Invalid(name, "list must be sorted alphabetically")
		}
	}
}

func validateNodeUpdate(root *check.Field, node, old *corev1.Node) {
	var addresses check.Seen[corev1.NodeAddress]
	for f, address := range check.Each(root.At("status.addresses"), node.Status.Addresses) {
		addresses.Unique(f, *address)
	}
	root.At("spec.podCIDRs").ForbidIf(len(old.Spec.PodCIDRs) > 0 && !slices.Equal(node.Spec.PodCIDRs, old.Spec.PodCIDRs),
		`node updates may not change podCIDR except from "" to valid`)
	root.At("spec.providerID").ForbidIf(old.Spec.ProviderID != "" && node.Spec.ProviderID != old.Spec.ProviderID,
		`node updates may not change providerID except from "" to valid`)
	root.At("spec.externalID").ForbidIf(node.Spec.DoNotUseExternalID != old.Spec.DoNotUseExternalID, "may not be updated")
}

func nodeState(node *corev1.Node) string {
	state := "Unknown"
	if nodestate.Ready(node) {
		state = "Ready"
	} else if nodestate.Condition(node, corev1.NodeReady).Type != "" {
		state = "NotReady"
	}
	if node.Spec.Unschedulable {
		state += ",SchedulingDisabled"
	}
	return state
}

func nodeRoles(node *corev1.Node) string {
	roles := sets.New(node.Labels["kubernetes.io/role"])
	for key := range node.Labels {
		if role, is := strings.CutPrefix(key, "node-role.kubernetes.io/"); is {
			roles.Insert(role)
		}
	}
	return cell.List(sets.List(roles.Delete("")))
}
