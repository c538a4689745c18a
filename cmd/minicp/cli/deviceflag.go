package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/minicp-dev/minicp/internal/nodedevices"
	"github.com/minicp-dev/minicp/internal/quantity"
)

const deviceUsage = "devices of each node, as DRIVER=COUNT[,KEY=VALUE...]; a key is an attribute, capacity.NAME, extendedResourceName, shared or noClass"

// parseDevices reads a value of --device, such as gpu.example.com=8,model=a100,capacity.memory=80Gi.
func parseDevices(text string) (group nodedevices.Group, err error) {
	group.Attributes, group.Capacity = map[string]nodedevices.Attribute{}, map[string]resource.Quantity{}
	for i, pair := range strings.Split(text, ",") {
		key, value, paired := strings.Cut(pair, "=")
		capacity, isCapacity := strings.CutPrefix(key, "capacity.")
		switch {
		case !paired:
			err = errors.New("write DRIVER=COUNT[,KEY=VALUE...], such as gpu.example.com=8,model=a100")
		case i == 0:
			group.Driver = key
			if group.Count, err = strconv.Atoi(value); err != nil || group.Count < 1 {
				err = fmt.Errorf("the count %q is not a positive number", value)
			}
		case key == "extendedResourceName":
			group.ExtendedResourceName = value
		case key == "shared":
			group.Shared, err = strconv.ParseBool(value)
		case key == "noClass":
			group.NoClass, err = strconv.ParseBool(value)
		case isCapacity:
			group.Capacity[capacity], err = quantity.Parse(value)
		default:
			group.Attributes[key] = parseAttribute(value)
		}
		if err != nil {
			return group, fmt.Errorf("--device %s: %w", text, err)
		}
	}
	return group, nil
}

func parseAttribute(value string) nodedevices.Attribute {
	if number, err := strconv.ParseInt(value, 10, 64); err == nil {
		return nodedevices.Attribute{IntValue: &number}
	}
	if value == "true" || value == "false" {
		return nodedevices.Attribute{BoolValue: new(value == "true")}
	}
	return nodedevices.Attribute{StringValue: &value}
}
