package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/nodedevices"
	"github.com/minicp-dev/minicp/internal/quantity"
	"github.com/minicp-dev/minicp/kubeletsim"
)

// poolFlags are the flags that describe a node pool.
type poolFlags struct {
	kubeletsim.NodePool
	capacity map[string]string
	taints   []string
	devices  []string
}

func (f *poolFlags) addTo(flags *pflag.FlagSet) {
	flags.StringToStringVar(&f.capacity, "capacity", nil, "resources besides or instead of cpu=32,memory=256Gi,pods=110")
	flags.StringToStringVar(&f.Labels, "label", nil, "labels, as KEY=VALUE")
	flags.StringSliceVar(&f.taints, "taint", nil, "taints, as KEY[=VALUE]:EFFECT")
	flags.StringSliceVar(&f.Zones, "zone", nil, "zones to assign the nodes to, round-robin (default: zone-0, zone-1 and zone-2)")
}

func (f *poolFlags) pool() (kubeletsim.NodePool, error) {
	pool := f.NodePool
	if pool.Count < 1 || pool.Count > kubeletsim.MaxPoolSize {
		return pool, fmt.Errorf("cannot create %d nodes: ask for 1 to %d", pool.Count, kubeletsim.MaxPoolSize)
	}
	pool.Capacity = corev1.ResourceList{}
	for name, text := range f.capacity {
		amount, err := quantity.Parse(text)
		if errors.Is(err, quantity.ErrRange) {
			return pool, fmt.Errorf("--capacity %s: %w", name, err)
		} else if err != nil {
			return pool, fmt.Errorf("--capacity %s=%s: write a quantity such as 8, 500m or 16Gi", name, text)
		}
		pool.Capacity[corev1.ResourceName(name)] = amount
	}
	for _, text := range f.taints {
		pair, effect, ok := strings.Cut(text, ":")
		if !ok {
			return pool, fmt.Errorf("--taint %s: write KEY[=VALUE]:EFFECT, such as gpu=true:NoSchedule", text)
		}
		key, value, _ := strings.Cut(pair, "=")
		pool.Taints = append(pool.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}
	for _, text := range f.devices {
		group, err := parseDevices(text)
		if err != nil {
			return pool, err
		}
		pool.Devices = append(pool.Devices, group)
	}
	return pool, nodedevices.Validate(pool.Devices)
}
