package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/minicp-dev/minicp/internal/datadir"
)

// kubeconfigTarget is where a cluster's context goes: a file that the user named, or their own kubeconfig.
type kubeconfigTarget struct {
	path    string
	context string
}

// merge is what it takes to undo the adding of a context.
type merge struct {
	File    string `json:"file"`
	Context string `json:"context"`
	// Authority tells this cluster from another that has taken the context's name since.
	Authority string `json:"authority"`
	// Created says that the file was not there.
	Created bool `json:"created,omitempty"`
}

// file is, of a KUBECONFIG list, the first that exists: kubectl lets its entries win.
func (t kubeconfigTarget) file() string {
	path := t.path
	if path == "" {
		list := slices.DeleteFunc(filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar)), func(p string) bool { return p == "" })
		if len(list) == 0 {
			list = []string{clientcmd.RecommendedHomeFile}
		}
		path = list[max(0, slices.IndexFunc(list, func(p string) bool {
			info, err := os.Stat(p)
			return err == nil && info.Mode().IsRegular()
		}))]
	}
	return followLinks(path)
}

// followLinks also follows a link to a file that is yet to be made.
func followLinks(path string) string {
	for range 40 {
		if folder, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
			path = filepath.Join(folder, filepath.Base(path))
		}
		next, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(next) {
			next = filepath.Join(filepath.Dir(path), next)
		}
		path = next
	}
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

func loadKubeconfig(path string) (config *clientcmdapi.Config, exists bool, err error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return clientcmdapi.NewConfig(), false, nil
	case err == nil && !info.Mode().IsRegular():
		err = errors.New("it is no plain file")
	case err == nil:
		if config, err = clientcmd.LoadFromFile(path); err != nil && strings.Contains(err.Error(), "couldn't get version/kind") {
			err = errors.New("it holds something else")
		}
	}
	if err != nil {
		return nil, true, fmt.Errorf("cannot change the kubeconfig %s (%w)", path, err)
	}
	return config, true, nil
}

// check fails now if write would fail later.
func (t kubeconfigTarget) check() error {
	if _, _, err := loadKubeconfig(t.file()); err != nil {
		return fmt.Errorf("%w: name another file with --kubeconfig", err)
	}
	folder := filepath.Dir(t.file())
	for _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) && folder != filepath.Dir(folder); _, err = os.Stat(folder) {
		folder = filepath.Dir(folder)
	}
	probe, err := os.CreateTemp(folder, ".minicp-")
	if err != nil {
		return fmt.Errorf("cannot write %s (%w): name another file with --kubeconfig", t.file(), errors.Unwrap(err))
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// write adds the cluster's entries and keeps all others. It calls note before it changes the file.
func (t kubeconfigTarget) write(own *clientcmdapi.Config, makeCurrent bool, note func(merge) error) error {
	path := t.file()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	defer lockKubeconfig(path)()
	config, existed, err := loadKubeconfig(path)
	if err != nil {
		return err
	}
	made := merge{File: path, Context: t.context, Authority: authorityOf(own.Clusters[t.context]), Created: !existed}
	maps.Copy(config.Clusters, own.Clusters)
	maps.Copy(config.AuthInfos, own.AuthInfos)
	// One that is there may have a namespace that the user chose.
	if there := config.Contexts[t.context]; there == nil || there.Cluster != t.context {
		maps.Copy(config.Contexts, own.Contexts)
	}
	if makeCurrent && config.CurrentContext != t.context {
		passOver(config, t.context)
		setPrevious(config.Contexts[t.context], config.CurrentContext)
		config.CurrentContext = t.context
	}
	if err := note(made); err != nil {
		return err
	}
	return saveKubeconfig(path, config)
}

func authorityOf(cluster *clientcmdapi.Cluster) string {
	if cluster == nil {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(cluster.CertificateAuthorityData))
}

func undoMerges(merges []merge) (err error) {
	for _, m := range slices.Backward(merges) {
		err = errors.Join(err, m.undo())
	}
	return err
}

func (m merge) undo() error {
	defer lockKubeconfig(m.File)()
	config, _, err := loadKubeconfig(m.File)
	if err != nil || authorityOf(config.Clusters[m.Context]) != m.Authority {
		return err
	}
	previous := previousOf(config.Contexts[m.Context])
	passOver(config, m.Context)
	delete(config.Clusters, m.Context)
	delete(config.AuthInfos, m.Context)
	delete(config.Contexts, m.Context)
	if config.CurrentContext == m.Context {
		config.CurrentContext = ""
		if config.Contexts[previous] != nil || contextExists(previous) {
			config.CurrentContext = previous
		}
	}
	if m.Created && clientcmdapi.IsConfigEmpty(config) {
		return os.Remove(m.File)
	}
	return saveKubeconfig(m.File, config)
}

// contextExists looks in all files of a KUBECONFIG list.
func contextExists(name string) bool {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.MigrationRules = nil
	all, err := rules.Load()
	return err == nil && all.Contexts[name] != nil
}

// lockKubeconfig takes turns with kubectl and other clusters, by the lock file
// that kubectl uses. One that outstays its welcome was left by a killed process.
func lockKubeconfig(path string) (unlock func()) {
	path += ".lock"
	for deadline := time.Now().Add(3 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
		if err == nil {
			_ = file.Close()
		}
		if !errors.Is(err, fs.ErrExist) {
			break
		}
	}
	return func() { _ = os.Remove(path) }
}

// saveKubeconfig replaces the file whole, so that whoever waits for it never reads half.
func saveKubeconfig(path string, config *clientcmdapi.Config) error {
	text, err := clientcmd.Write(*config)
	if err != nil {
		return err
	}
	return datadir.Replace(path, func(file *os.File) error {
		_, err := file.Write(text)
		return err
	})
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
