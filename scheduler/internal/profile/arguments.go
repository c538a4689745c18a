package profile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/strictjson"
)

// arguments is a profile's pluginConfig.
type arguments struct {
	fit           configv1.NodeResourcesFitArgs
	balanced      configv1.NodeResourcesBalancedAllocationArgs
	nodeAffinity  configv1.NodeAffinityArgs
	spread        configv1.PodTopologySpreadArgs
	podAffinity   configv1.InterPodAffinityArgs
	preemption    configv1.DefaultPreemptionArgs
	volumeBinding configv1.VolumeBindingArgs
	devices       configv1.DynamicResourcesArgs
}

// parseArguments decodes a pluginConfig. As in kube-scheduler, it ignores the entries of unknown plugins, and does
// not check the values for a plugin that is not enabled.
func parseArguments(configs []configv1.PluginConfig, enabled func(name string) bool) (*arguments, error) {
	args := &arguments{}
	for i, config := range configs {
		var err error
		switch config.Name {
		case "NodeResourcesFit":
			err = decode(config, enabled, &args.fit, checkFit)
		case "NodeResourcesBalancedAllocation":
			err = decode(config, enabled, &args.balanced, checkBalanced)
		case "NodeAffinity":
			err = decode(config, enabled, &args.nodeAffinity, checkNodeAffinity)
		case "PodTopologySpread":
			err = decode(config, enabled, &args.spread, checkSpread)
		case "InterPodAffinity":
			err = decode(config, enabled, &args.podAffinity, func(a *configv1.InterPodAffinityArgs) error {
				return within("hardPodAffinityWeight", ptr.Deref(a.HardPodAffinityWeight, 1), 0, 100)
			})
		case "DefaultPreemption":
			err = decode(config, enabled, &args.preemption, checkPreemption)
		case "VolumeBinding":
			err = decode(config, enabled, &args.volumeBinding, checkVolumeBinding)
		case "DynamicResources":
			err = decode(config, enabled, &args.devices, checkDevices)
		}
		if slices.ContainsFunc(configs[:i], func(other configv1.PluginConfig) bool { return other.Name == config.Name }) {
			err = errors.New("it is given twice")
		}
		if err != nil {
			return nil, fmt.Errorf("pluginConfig for %q: %w", config.Name, err)
		}
	}
	return args, nil
}

func decode[T runtime.Object](config configv1.PluginConfig, enabled func(name string) bool, into T, check func(T) error) error {
	data, err := json.Marshal(config.Args)
	if err != nil {
		return err
	}
	if err := strictjson.Decode(data, into); err != nil {
		return err
	}
	if kind := into.GetObjectKind().GroupVersionKind().Kind; kind != "" && kind != config.Name+"Args" {
		return fmt.Errorf("the kind is %q, not %sArgs", kind, config.Name)
	}
	if !enabled(config.Name) {
		return nil
	}
	return check(into)
}

func within[T int32 | int64](name string, value, low, high T) error {
	if value < low || value > high {
		return fmt.Errorf("%s is %d: it must be from %d to %d", name, value, low, high)
	}
	return nil
}

// checkWeights also gives a resource without a weight the weight 1.
func checkWeights(resources []configv1.ResourceSpec, limit int64) error {
	for i := range resources {
		resources[i].Weight = cmp.Or(resources[i].Weight, 1)
		if err := within("the weight of "+resources[i].Name, resources[i].Weight, 1, limit); err != nil {
			return err
		}
	}
	return nil
}

func checkBalanced(args *configv1.NodeResourcesBalancedAllocationArgs) error {
	return checkWeights(args.Resources, 1)
}

func checkFit(args *configv1.NodeResourcesFitArgs) error {
	strategy := args.ScoringStrategy
	if strategy == nil {
		return nil
	}
	switch strategy.Type {
	case configv1.LeastAllocated, configv1.MostAllocated:
	case configv1.RequestedToCapacityRatio:
		if strategy.RequestedToCapacityRatio == nil || len(strategy.RequestedToCapacityRatio.Shape) == 0 {
			return errors.New("RequestedToCapacityRatio needs requestedToCapacityRatio.shape")
		}
		if err := checkShape(strategy.RequestedToCapacityRatio.Shape); err != nil {
			return err
		}
	default:
		return fmt.Errorf("unknown scoringStrategy.type %q: choose LeastAllocated, MostAllocated or RequestedToCapacityRatio", strategy.Type)
	}
	return checkWeights(strategy.Resources, 100)
}

func checkNodeAffinity(args *configv1.NodeAffinityArgs) error {
	added := ptr.Deref(args.AddedAffinity, corev1.NodeAffinity{})
	if required := added.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		if _, err := nodeaffinity.NewNodeSelector(required); err != nil {
			return err
		}
	}
	_, err := nodeaffinity.NewPreferredSchedulingTerms(added.PreferredDuringSchedulingIgnoredDuringExecution)
	return err
}

func checkSpread(args *configv1.PodTopologySpreadArgs) error {
	switch args.DefaultingType {
	case "", configv1.SystemDefaulting:
		if len(args.DefaultConstraints) > 0 {
			return errors.New("defaultConstraints need defaultingType: List")
		}
	case configv1.ListDefaulting:
	default:
		return fmt.Errorf("unknown defaultingType %q: choose System or List", args.DefaultingType)
	}
	for i, c := range args.DefaultConstraints {
		known := c.WhenUnsatisfiable == corev1.DoNotSchedule || c.WhenUnsatisfiable == corev1.ScheduleAnyway
		if c.MaxSkew <= 0 || c.TopologyKey == "" || !known || c.LabelSelector != nil {
			return fmt.Errorf("defaultConstraints[%d] needs a maxSkew above 0, a topologyKey, whenUnsatisfiable DoNotSchedule or ScheduleAnyway, and no labelSelector", i)
		}
	}
	return nil
}

func checkPreemption(args *configv1.DefaultPreemptionArgs) error {
	percentage, absolute := ptr.Deref(args.MinCandidateNodesPercentage, 10), ptr.Deref(args.MinCandidateNodesAbsolute, 100)
	if absolute < 0 || absolute == 0 && percentage == 0 {
		return errors.New("minCandidateNodesAbsolute may not be negative, nor 0 together with minCandidateNodesPercentage")
	}
	return within("minCandidateNodesPercentage", percentage, 0, 100)
}

func checkShape(shape []configv1.UtilizationShapePoint) error {
	floor := int32(0)
	for _, point := range shape {
		if err := cmp.Or(within("a shape's utilization, which must rise,", point.Utilization, floor, 100), within("a shape's score", point.Score, 0, 10)); err != nil {
			return err
		}
		floor = point.Utilization + 1
	}
	return nil
}

func checkVolumeBinding(args *configv1.VolumeBindingArgs) error {
	if ptr.Deref(args.BindTimeoutSeconds, 0) < 0 {
		return errors.New("bindTimeoutSeconds is negative")
	}
	if args.Shape != nil && !features.Enabled(features.StorageCapacityScoring) {
		return fmt.Errorf("shape needs the feature gate %s", features.StorageCapacityScoring)
	}
	return checkShape(args.Shape)
}

func checkDevices(args *configv1.DynamicResourcesArgs) error {
	if args.FilterTimeout != nil && args.FilterTimeout.Duration < 0 {
		return errors.New("filterTimeout is negative")
	}
	if args.BindingTimeout != nil && args.BindingTimeout.Duration < time.Second {
		return errors.New("bindingTimeout must be at least 1s")
	}
	return nil
}
