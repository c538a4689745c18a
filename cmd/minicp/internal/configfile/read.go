// Package configfile reads the file that `minicp up --config` takes, combines it with
// flags, and keeps the result in the data dir for the next start.
package configfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/internal/strictjson"
	"github.com/minicp-dev/minicp/internal/yamllimit"
)

const (
	apiVersion = "minicp.dev/v1alpha1"
	kind       = "Cluster"
	maxBytes   = 1 << 20
)

// Read reads and checks a file. Paths in it are relative to its directory.
func Read(path string) (Settings, error) {
	in, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(in, maxBytes+1))
	if err = errors.Join(err, in.Close()); err != nil {
		return nil, err
	}
	file, given, err := parse(data)
	if err == nil {
		err = file.locate(filepath.Dir(path))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return settingsOf(file, func(k key) bool { return given.Has(k.name) })
}

// parse also returns the keys that have a value.
func parse(data []byte) (_ *File, given sets.Set[string], _ error) {
	if len(data) > maxBytes {
		return nil, nil, errors.New("a configuration may have at most 1 MiB")
	}
	root, err := onlyDocument(data)
	if err != nil {
		return nil, nil, err
	}
	if err := new(yamllimit.Budget).Spend(root); err != nil {
		return nil, nil, err
	}
	// This also rejects repeated keys.
	var tree map[string]any
	if err := root.Decode(&tree); err != nil {
		return nil, nil, err
	}
	// Report a bad key only if the version and kind are right or missing. Otherwise the wrong version is the error.
	var file File
	known := tree["apiVersion"] == apiVersion && tree["kind"] == kind
	if err := convert(root, &file); err != nil && (known || tree["apiVersion"] == nil || tree["kind"] == nil) {
		return nil, nil, cmp.Or(pinpoint(root, reflect.TypeFor[File](), "the file"), err)
	}
	if !known {
		return nil, nil, fmt.Errorf("this minicp reads files with apiVersion: %s and kind: %s", apiVersion, kind)
	}
	given = sets.New[string]()
	for name, value := range tree {
		if value == "" && name != "bindAddress" {
			return nil, nil, fmt.Errorf("%s is empty: give it a value, or leave it out", name)
		} else if value != nil {
			given.Insert(name)
		}
	}
	return &file, given, nil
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

// convert strictly decodes a node through JSON, as Kubernetes types require.
func convert(node *yaml.Node, into any) error {
	keepDatesAsText(node)
	var tree any
	if err := node.Decode(&tree); err != nil {
		return err
	}
	text, err := json.Marshal(tree)
	if err != nil {
		return err
	}
	return strictjson.Decode(text, into)
}

// keepDatesAsText makes a value such as 2026-01-02 stay as it is written, as it does in a manifest.
func keepDatesAsText(node *yaml.Node) {
	if node.Tag == "!!timestamp" {
		node.Tag = "!!str"
	}
	for _, child := range node.Content {
		keepDatesAsText(child)
	}
}
