package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// kubeconfigTarget is where a cluster's context goes: a file that the user named, or their own kubeconfig.
type kubeconfigTarget struct {
	path    string
	context string
}

func (t kubeconfigTarget) file() string {
	path := t.path
	if path == "" {
		path = clientcmd.NewDefaultPathOptions().GetDefaultFilename()
	}
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return path
}

func (t kubeconfigTarget) load() (*clientcmdapi.Config, error) {
	config, err := clientcmd.LoadFromFile(t.file())
	if errors.Is(err, fs.ErrNotExist) {
		return clientcmdapi.NewConfig(), nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot add a context to %s (%w): name another file with --kubeconfig", t.file(), err)
	}
	return config, nil
}

// check fails now if write would fail later.
func (t kubeconfigTarget) check() error {
	if _, err := t.load(); err != nil {
		return err
	}
	folder := filepath.Dir(t.file())
	for _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist); _, err = os.Stat(folder) {
		folder = filepath.Dir(folder)
	}
	probe, err := os.CreateTemp(folder, ".minicp-")
	if err != nil {
		return fmt.Errorf("cannot write %s (%w): name another file with --kubeconfig", t.file(), errors.Unwrap(err))
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// write adds the cluster's entries, keeps all others, and makes its context the current one.
func (t kubeconfigTarget) write(own *clientcmdapi.Config) error {
	config, err := t.load()
	if err != nil {
		return err
	}
	maps.Copy(config.Clusters, own.Clusters)
	maps.Copy(config.AuthInfos, own.AuthInfos)
	maps.Copy(config.Contexts, own.Contexts)
	config.CurrentContext = t.context
	return t.save(config)
}

// remove undoes write.
func (t kubeconfigTarget) remove() error {
	config, err := t.load()
	if err != nil || config.Contexts[t.context] == nil {
		return err
	}
	delete(config.Clusters, t.context)
	delete(config.AuthInfos, t.context)
	delete(config.Contexts, t.context)
	if config.CurrentContext == t.context {
		config.CurrentContext = ""
	}
	if clientcmdapi.IsConfigEmpty(config) {
		return os.Remove(t.file())
	}
	return t.save(config)
}

// save replaces the file whole, so that whoever waits for it never reads half.
func (t kubeconfigTarget) save(config *clientcmdapi.Config) error {
	text, err := clientcmd.Write(*config)
	if err != nil {
		return err
	}
	path := t.file()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	partial, err := os.CreateTemp(filepath.Dir(path), ".minicp-")
	if err != nil {
		return err
	}
	_, err = partial.Write(text)
	if err = errors.Join(err, partial.Close()); err == nil {
		err = os.Rename(partial.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(partial.Name()))
	}
	return nil
}

// hint is a first command to type.
func (t kubeconfigTarget) hint() string {
	if t.path == "" {
		return "kubectl --context " + t.context + " get nodes"
	}
	return "kubectl --kubeconfig " + shellWord(t.path) + " get nodes"
}

func shellWord(word string) string {
	if regexp.MustCompile(`^[\w./:@+-]+$`).MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
