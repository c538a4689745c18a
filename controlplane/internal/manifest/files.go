package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Read reads files, and the YAML and JSON files in and below directories. It follows links.
func Read(paths ...string) ([]Object, error) { return ReadFrom(nil, paths...) }

// ReadFrom is Read with the path "-" standing for stdin, unless that is nil.
func ReadFrom(stdin io.Reader, paths ...string) ([]Object, error) {
	var r reader
	if err := EachFile(stdin, paths, r.parse); err != nil {
		return nil, err
	}
	if len(paths) > 0 && len(r.objects) == 0 {
		return nil, fmt.Errorf("%s holds no Kubernetes objects", strings.Join(paths, ", "))
	}
	return r.objects, nil
}

// EachFile calls parse for each of the files that ReadFrom reads.
func EachFile(stdin io.Reader, paths []string, parse func(name string, data []byte) error) error {
	for _, root := range paths {
		if root == "-" && stdin != nil {
			data, err := io.ReadAll(stdin)
			if err = cmp.Or(err, parse("standard input", data)); err != nil {
				return err
			}
			continue
		}
		if _, err := os.Stat(root); err != nil && root == "-" {
			return errors.New("these manifests cannot be read from standard input: give a file or a directory")
		} else if err != nil {
			return fmt.Errorf("cannot read manifests from %s: %w", root, errors.Unwrap(err))
		}
		if err := walk(root, sets.New[string](), parse); err != nil {
			return err
		}
	}
	return nil
}

// walk reads a file or a directory once, however many links lead to it.
func walk(path string, seen sets.Set[string], parse func(name string, data []byte) error) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	// A pipe, as from <(helm template), has no path to resolve.
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		if resolved, err = filepath.Abs(resolved); err != nil || seen.Has(resolved) {
			return err
		}
		seen.Insert(resolved)
	}
	if !info.IsDir() {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return parse(path, data)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		if info, err := os.Stat(child); isManifest(entry.Name()) || err == nil && info.IsDir() {
			if err := walk(child, seen, parse); err != nil {
				return err
			}
		}
	}
	return nil
}

func isManifest(name string) bool {
	name = strings.ToLower(name)
	return slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) &&
		!strings.HasPrefix(name, ".") && !strings.HasPrefix(name, "kustomization.")
}
