// Package manifest reads manifests as people save them, and applies them.
package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/minicp-dev/minicp/internal/textfile"
)

// Object is one object of a manifest.
type Object struct {
	*unstructured.Unstructured
	// Source names the file and the document, for errors.
	Source string
}

// Read reads files, and the YAML and JSON files in and below folders.
func Read(paths ...string) (objects []Object, err error) {
	for _, root := range paths {
		before := len(objects)
		// The separator makes a link to a folder count as the folder.
		if info, err := os.Stat(root); err != nil && root == "-" {
			return nil, errors.New("manifests are not read from standard input: give a file or a folder")
		} else if err != nil {
			return nil, fmt.Errorf("cannot read manifests from %s: %w", root, errors.Unwrap(err))
		} else if info.IsDir() {
			root += string(filepath.Separator)
		}
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || path != root && !isManifest(entry.Name()) {
				return err
			}
			data, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			parsed, err := Parse(path, data)
			objects = append(objects, parsed...)
			return err
		})
		if err != nil {
			return nil, err
		}
		if len(objects) == before {
			return nil, fmt.Errorf("%s holds no Kubernetes objects", root)
		}
	}
	return objects, nil
}

func isManifest(name string) bool {
	name = strings.ToLower(name)
	return slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) &&
		!strings.HasPrefix(name, ".") && !strings.HasPrefix(name, "kustomization.")
}

// Parse reads the YAML or JSON documents of one file, and the items of any List among them.
func Parse(name string, data []byte) (objects []Object, err error) {
	if data, err = textfile.Normalize(data); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	decoder := yaml.NewYAMLOrJSONDecoder(bufio.NewReader(bytes.NewReader(data)), 4096)
	for number := 1; ; number++ {
		source := fmt.Sprintf("%s, document %d", name, number)
		var document runtime.RawExtension
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		if len(bytes.TrimSpace(document.Raw)) == 0 {
			continue
		}
		decoded, err := runtime.Decode(unstructured.UnstructuredJSONScheme, document.Raw)
		if err != nil {
			return nil, fmt.Errorf("%s is no Kubernetes object: it needs an apiVersion and a kind", source)
		}
		if list, ok := decoded.(*unstructured.UnstructuredList); ok {
			for i := range list.Items {
				objects = append(objects, Object{&list.Items[i], fmt.Sprintf("%s, item %d", source, i+1)})
			}
		} else {
			objects = append(objects, Object{decoded.(*unstructured.Unstructured), source})
		}
	}
}
