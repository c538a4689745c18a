// Package configfile reads the file that `minicp up --config` takes.
package configfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/internal/quantity"
	"github.com/minicp-dev/minicp/internal/yamllimit"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

const (
	apiVersion = "minicp.dev/v1alpha1"
	kind       = "Cluster"
	maxBytes   = 1 << 20
)

// File describes a cluster.
type File struct {
	APIVersion              string            `json:"apiVersion"`
	Kind                    string            `json:"kind"`
	Nodes                   *int              `json:"nodes"`
	NodePools               []PoolEntry       `json:"nodePools"`
	Port                    *int              `json:"port"`
	Controllers             []string          `json:"controllers"`
	DisableAdmissionPlugins []string          `json:"disableAdmissionPlugins"`
	PodLimit                int               `json:"podLimit"`
	UnlimitedEviction       bool              `json:"unlimitedEviction"`
	Behaviors               []Behavior        `json:"behaviors"`
	Routes                  map[string]string `json:"routes"`
	Faults                  []FaultEntry      `json:"faults"`
}

// PoolEntry is a NodePool in the file, where a missing count means one node.
type PoolEntry struct {
	controlplane.NodePool
	Count *int `json:"count"`
}

// Behavior is a PodBehavior's name and spec.
type Behavior struct {
	Name string `json:"name"`
	behavior.PodBehaviorSpec
}

// FaultEntry is a Fault in the file, where durations are written with their units.
type FaultEntry struct {
	controlplane.Fault
	Latency    Duration `json:"latency"`
	WatchDelay Duration `json:"watchDelay"`
}

// Duration is written with its unit.
type Duration time.Duration

// UnmarshalJSON implements json.Unmarshaler.
func (d *Duration) UnmarshalJSON(data []byte) error {
	parsed, err := time.ParseDuration(string(bytes.Trim(data, `"`)))
	if err != nil {
		return errors.New("write a duration with its unit, such as 200ms or 2s")
	}
	*d = Duration(parsed)
	return nil
}

// Read reads and checks a file.
func Read(path string) (*File, error) {
	in, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(in, maxBytes+1))
	if err = errors.Join(err, in.Close()); err != nil {
		return nil, err
	}
	file, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}

func parse(data []byte) (*File, error) {
	if len(data) > maxBytes {
		return nil, errors.New("a configuration may have at most 1 MiB")
	}
	root, err := onlyDocument(data)
	if err != nil {
		return nil, err
	}
	if err := new(yamllimit.Budget).Spend(root); err != nil {
		return nil, err
	}
	// This also rejects repeated keys.
	var tree map[string]any
	if err := root.Decode(&tree); err != nil {
		return nil, err
	}
	// Check the keys only if the version and kind are right or missing. Otherwise the wrong version is the error to
	// report.
	known := tree["apiVersion"] == apiVersion && tree["kind"] == kind
	if known || tree["apiVersion"] == nil || tree["kind"] == nil {
		if err := check(root, reflect.TypeFor[File](), "the file"); err != nil {
			return nil, err
		}
	}
	if !known {
		return nil, fmt.Errorf("this minicp reads files with apiVersion: %s and kind: %s", apiVersion, kind)
	}
	var file File
	return &file, convert(root, &file)
}

func onlyDocument(data []byte) (root *yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		switch content := document.Content[0]; {
		case content.Tag == "!!null":
		case root != nil:
			return nil, fmt.Errorf("line %d: a second document: give manifests with -f", content.Line)
		default:
			root = content
		}
	}
	if root == nil || root.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("it holds no configuration: start it with apiVersion: %s and kind: %s", apiVersion, kind)
	}
	return root, nil
}

// convert decodes a node through JSON, as Kubernetes types require.
func convert(node *yaml.Node, into any) error {
	var tree any
	if err := node.Decode(&tree); err != nil {
		return err
	}
	text, err := json.Marshal(tree)
	if err != nil {
		return err
	}
	if err := quantity.CheckJSON(text, reflect.TypeOf(into)); err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}
