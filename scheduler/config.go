package scheduler

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"

	"k8s.io/client-go/informers"
	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/minicp-dev/minicp/internal/strictjson"
	"github.com/minicp-dev/minicp/internal/yamlfile"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
	"github.com/minicp-dev/minicp/scheduler/internal/profile"
)

// Config sets the scheduler up. The zero value is Kubernetes' default scheduler.
type Config struct {
	// Configuration holds profiles, enabled plugins, weights and extenders. New rejects an invalid one.
	Configuration *configv1.KubeSchedulerConfiguration
	// Plugins are added to every profile, after the built-in ones and with weight 1,
	// unless the Configuration says otherwise.
	Plugins []framework.Plugin
	// Seed fixes the choice among equally good nodes. 0 picks one at random.
	Seed uint64
}

// Validate returns the error that New would, without needing a cluster.
func (c Config) Validate() error {
	// The informers are never started, so they need no client.
	deps := profile.Dependencies{Cache: cache.New(), Informers: informers.NewSharedInformerFactory(nil, 0)}
	_, err := c.build(deps)
	return err
}

func (c Config) build(deps profile.Dependencies) (*profile.Settings, error) {
	deps.Extra, deps.Seed = c.Plugins, cmp.Or(c.Seed, rand.Uint64())
	settings, err := profile.Build(cmp.Or(c.Configuration, &configv1.KubeSchedulerConfiguration{}), deps)
	if err != nil {
		return nil, fmt.Errorf("scheduler configuration: %w", err)
	}
	return settings, nil
}

// ReadConfiguration reads a KubeSchedulerConfiguration from a YAML or JSON file.
func ReadConfiguration(path string) (*configv1.KubeSchedulerConfiguration, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("scheduler configuration: %w", err)
	}
	return ParseConfiguration(path, data)
}

// ParseConfiguration is ReadConfiguration for text in memory. Errors name it by source.
func ParseConfiguration(source string, data []byte) (_ *configv1.KubeSchedulerConfiguration, err error) {
	config := &configv1.KubeSchedulerConfiguration{}
	if data, err = yamlfile.Single(data); err == nil {
		err = strictjson.Decode(data, config)
		if want := configv1.SchemeGroupVersion.WithKind("KubeSchedulerConfiguration"); config.GroupVersionKind() != want {
			err = fmt.Errorf("it must have apiVersion %s and kind %s", want.GroupVersion(), want.Kind)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("scheduler configuration %s: %s", source, strings.Join(strings.Fields(err.Error()), " "))
	}
	return config, nil
}
