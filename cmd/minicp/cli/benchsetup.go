package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/configfile"
	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/scheduler"
)

// noFile is the value of --config and --scheduler-config that stands for the defaults.
const noFile = "default"

// benchSetup is one way to set up the benchmark's own cluster.
type benchSetup struct {
	label  string
	config controlplane.Config
	// fromFile is set if a file says anything about it.
	fromFile bool
}

// setups returns every combination of --config and --scheduler-config. With --kubeconfig that is one, which only has the label.
func (o *benchOptions) setups(flags *pflag.FlagSet) (all []benchSetup, _ error) {
	orDefault := func(paths []string) []string {
		if len(paths) == 0 {
			return []string{noFile}
		}
		return paths
	}
	given, err := configfile.FromFlags(o.flagValues, flags)
	if err != nil {
		return nil, err
	}
	// Other flags only share their names with those of `minicp up`.
	maps.DeleteFunc(given, func(key string, _ json.RawMessage) bool { return key != "seed" && key != "lenient" })
	for _, config := range orDefault(o.configs) {
		for _, schedulerConfig := range orDefault(o.schedulerConfigs) {
			setup, err := readBenchSetup(config, schedulerConfig, given)
			if err != nil {
				return nil, err
			}
			setup.label = cmp.Or(strings.TrimSpace(strings.Join(slices.Concat([]string{o.label}, distinct(config, o.configs), distinct(schedulerConfig, o.schedulerConfigs)), " ")), "minicp")
			all = append(all, setup)
		}
	}
	return all, nil
}

// distinct returns what tells one of several paths from the others: its base name if that is enough.
func distinct(path string, all []string) []string {
	switch {
	case len(all) < 2:
		return nil
	case slices.ContainsFunc(all, func(other string) bool { return other != path && filepath.Base(other) == filepath.Base(path) }):
		return []string{path}
	}
	return []string{filepath.Base(path)}
}

func readBenchSetup(config, schedulerConfig string, flags configfile.Settings) (setup benchSetup, err error) {
	up := upOptions{ephemeral: true, given: configfile.Setup{Flags: flags}}
	if config != noFile {
		if up.given.Config, err = configfile.Read(config); err != nil {
			return setup, err
		}
	}
	if up.given.Has("etcdServers") {
		return setup, errors.New(config + " has etcdServers, but each run needs an empty cluster: start it with minicp up, and give --kubeconfig")
	}
	// Without remembered files there are no copies to clean up.
	up.setup = up.given
	if _, err := up.buildConfig(nil); err != nil {
		return setup, fmt.Errorf("%s: %w", config, err)
	}
	if schedulerConfig != noFile {
		up.config.Scheduler.Configuration, err = scheduler.ReadConfiguration(schedulerConfig)
	}
	return benchSetup{config: up.config, fromFile: config != noFile || schedulerConfig != noFile}, cmp.Or(err, up.config.Scheduler.Validate())
}
