package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/internal/datadir"
	"github.com/minicp-dev/minicp/internal/term"
)

// kubeconfigTarget is where a cluster's context goes: a file that the user named, or their own kubeconfig.
type kubeconfigTarget struct {
	path string
	// context is the preferred context name. It gets a suffix if another cluster uses it.
	context string
}

// merge records a context that was added to a kubeconfig, so that it can be removed again.
type merge struct {
	File    string `json:"file"`
	Context string `json:"context"`
	// Link is the symbolic link through which File was reached, if any. It is locked too, because kubectl locks the
	// path that it is given.
	Link string `json:"link,omitempty"`
	// Authority is a hash of the cluster's CA. It detects another cluster that has taken the context's name since.
	Authority string `json:"authority"`
	// Created says that the file was not there.
	Created bool `json:"created,omitempty"`
}

// file returns the kubeconfig to change, which may be a symbolic link. From a KUBECONFIG list it picks the first file
// that exists, because that file's entries take precedence in kubectl.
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
		err = errors.New("it is not a regular file")
	case err == nil:
		config, err = parseKubeconfig(path)
	}
	if err != nil {
		return nil, true, fmt.Errorf("cannot change the kubeconfig %s (%w)", path, err)
	}
	return config, true, nil
}

// parseKubeconfig rejects YAML that is not a kubeconfig. clientcmd would treat any YAML without a kind as an empty one.
func parseKubeconfig(path string) (*clientcmdapi.Config, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	var keys map[string]json.RawMessage
	if err := yaml.Unmarshal(text, &keys); err != nil {
		return nil, errors.New("it is damaged, or holds something else")
	}
	for _, known := range []string{"apiVersion", "clusters", "contexts", "current-context", "extensions", "preferences", "users"} {
		delete(keys, known)
	}
	if len(keys) > 0 && string(keys["kind"]) != `"Config"` {
		return nil, errors.New("it holds something else")
	}
	return clientcmd.Load(text)
}

// check fails now if write would fail later.
func (t kubeconfigTarget) check() error {
	path := followLinks(t.file())
	_, exists, err := loadKubeconfig(path)
	if err != nil {
		return fmt.Errorf("%w: name another file with --kubeconfig", err)
	}
	if err := checkWritable(path, exists); err != nil {
		return fmt.Errorf("cannot write %s (%w): name another file with --kubeconfig", path, cmp.Or(errors.Unwrap(err), err))
	}
	return nil
}

// write adds the cluster's entries under a name that no other cluster uses, and keeps all other entries. access returns
// the entries for a name. beforeWrite is called with them before the file is changed.
func (t kubeconfigTarget) write(ctx context.Context, owner contextOwner, access func(name string) *clientcmdapi.Config, makeCurrent bool,
	beforeWrite func(merge, *clientcmdapi.Config) error,
) error {
	added := merge{File: followLinks(t.file())}
	if added.File != t.file() {
		added.Link = t.file()
	}
	if err := os.MkdirAll(filepath.Dir(added.File), 0o700); err != nil {
		return err
	}
	unlock, err := lockKubeconfig(ctx, added.File, added.Link)
	if err != nil {
		return err
	}
	defer unlock()
	config, existed, err := loadKubeconfig(added.File)
	if err != nil {
		return err
	}
	visible := []*clientcmdapi.Config{config}
	if t.path == "" {
		// An entry in this file would hide one of the same name in a later file of the list.
		visible = append(visible, mergedKubeconfig())
	}
	name := owner.contextName(t.context, visible...)
	own := access(name)
	owner.info.storeIn(own.Contexts[name])
	added.Context, added.Authority, added.Created = name, authorityOf(own.Clusters[name]), !existed
	if err := beforeWrite(added, own); err != nil {
		return err
	}
	maps.Copy(config.Clusters, own.Clusters)
	maps.Copy(config.AuthInfos, own.AuthInfos)
	// Keep an existing context, because the user may have set its namespace.
	if there := config.Contexts[name]; there == nil || there.Cluster != name {
		config.Contexts[name] = own.Contexts[name].DeepCopy()
	}
	owner.info.Previous = previousOf(config.Contexts[name])
	owner.info.storeIn(config.Contexts[name])
	if makeCurrent && config.CurrentContext != name {
		removeFromChain(config, name)
		setPrevious(config.Contexts[name], config.CurrentContext)
		config.CurrentContext = name
	}
	if existed {
		// In place, as kubectl does: the file keeps its owner, its mode, and any mount or hard link.
		return clientcmd.WriteToFile(*config, added.File)
	}
	return createKubeconfig(added.File, config)
}

func authorityOf(cluster *clientcmdapi.Cluster) string {
	if cluster == nil {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(cluster.CertificateAuthorityData))
}

func undoMerges(ctx context.Context, merges []merge, owner contextOwner) (err error) {
	for _, m := range slices.Backward(merges) {
		err = errors.Join(err, m.undo(ctx, owner))
	}
	return err
}

func (m merge) undo(ctx context.Context, owner contextOwner) error {
	unlock, err := lockKubeconfig(ctx, m.File, m.Link)
	if err != nil {
		return err
	}
	defer unlock()
	config, _, err := loadKubeconfig(m.File)
	if err != nil || authorityOf(config.Clusters[m.Context]) != m.Authority || !owner.mayChange(config, m.Context) {
		return err
	}
	previous := previousOf(config.Contexts[m.Context])
	removeFromChain(config, m.Context)
	delete(config.Clusters, m.Context)
	delete(config.AuthInfos, m.Context)
	delete(config.Contexts, m.Context)
	if config.CurrentContext == m.Context {
		config.CurrentContext = ""
		if config.Contexts[previous] != nil || mergedKubeconfig().Contexts[previous] != nil {
			config.CurrentContext = previous
		}
	}
	// Removal fails if the file has since been bind-mounted. Write it instead.
	if m.Created && clientcmdapi.IsConfigEmpty(config) && os.Remove(m.File) == nil {
		return nil
	}
	return clientcmd.WriteToFile(*config, m.File)
}

// mergedKubeconfig has the entries of all readable files of a KUBECONFIG list.
func mergedKubeconfig() *clientcmdapi.Config {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.MigrationRules, rules.WarnIfAllMissing = nil, false
	all, _ := rules.Load()
	return cmp.Or(all, clientcmdapi.NewConfig())
}

// createKubeconfig writes the file atomically, so that a process waiting for it never reads a partial file.
func createKubeconfig(path string, config *clientcmdapi.Config) error {
	text, err := clientcmd.Write(*config)
	if err != nil {
		return err
	}
	return datadir.Replace(followLinks(path), text)
}

// hint returns a kubectl command for the user to try.
func (t kubeconfigTarget) hint(name string) string {
	if t.path == "" {
		return "kubectl --context " + name + " get nodes"
	}
	return "kubectl --kubeconfig " + term.CommandLine(t.path) + " get nodes"
}
