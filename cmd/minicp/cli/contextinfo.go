package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/minicp-dev/minicp/internal/datadir"
)

const (
	contextPrefix    = "minicp-"
	contextExtension = "minicp.dev"
)

// contextInfo is minicp's extension on a kubeconfig context.
type contextInfo struct {
	// Previous was the current context before this one. These links form a chain back to the user's own context,
	// whatever the order in which clusters are deleted. For example, in work <- minicp-a <- minicp-b, deleting a links
	// b to work, and deleting b then makes work current.
	Previous string `json:"previous,omitempty"`
	// Host and DataDir say which cluster the context is for.
	Host      string `json:"host,omitempty"`
	DataDir   string `json:"dataDir,omitempty"`
	Ephemeral bool   `json:"ephemeral,omitempty"`
}

func infoOf(context *clientcmdapi.Context) (info contextInfo) {
	if context == nil {
		return info
	}
	if raw, ok := context.Extensions[contextExtension].(*runtime.Unknown); !ok || json.Unmarshal(raw.Raw, &info) != nil {
		return contextInfo{}
	}
	return info
}

func (n contextInfo) storeIn(context *clientcmdapi.Context) {
	if context.Extensions == nil {
		context.Extensions = map[string]runtime.Object{}
	}
	raw, _ := json.Marshal(n) // strings always encode
	context.Extensions[contextExtension] = &runtime.Unknown{Raw: raw, ContentType: runtime.ContentTypeJSON}
}

func previousOf(context *clientcmdapi.Context) string { return infoOf(context).Previous }

func setPrevious(context *clientcmdapi.Context, name string) {
	info := infoOf(context)
	info.Previous = name
	info.storeIn(context)
}

// contextOwner is a cluster that adds its context to kubeconfigs, and removes it.
type contextOwner struct {
	info contextInfo
	// merges are the contexts that it has added before.
	merges []merge
}

func ownerOf(dir string, ephemeral bool, last record) contextOwner {
	// Without a host name, contexts are still told apart by their data dirs.
	host, _ := os.Hostname()
	return contextOwner{contextInfo{Host: host, DataDir: dir, Ephemeral: ephemeral}, last.Merges}
}

// mayChange reports whether the owner may overwrite the kubeconfig entries of that name: they are absent, are its own,
// or belong to a cluster that no longer exists.
func (o contextOwner) mayChange(config *clientcmdapi.Config, name string) bool {
	if config.Contexts[name] == nil && config.Clusters[name] == nil && config.AuthInfos[name] == nil {
		return true
	}
	info := infoOf(config.Contexts[name])
	if info.DataDir == "" || info.Host != o.info.Host {
		return slices.ContainsFunc(o.merges, func(m merge) bool { return m.Context == name && m.Authority == authorityOf(config.Clusters[name]) })
	}
	if sameFile(info.DataDir, o.info.DataDir) {
		return true
	}
	if info.Ephemeral {
		_, held, err := datadir.Holder(info.DataDir)
		return err == nil && !held
	}
	exists, err := datadir.Exists(info.DataDir)
	return err == nil && !exists
}

// contextName picks a name from base, base.2, base.3 and so on. It prefers the one that the owner had before, and
// otherwise takes the first free one.
func (o contextOwner) contextName(base string, configs ...*clientcmdapi.Config) string {
	usable := func(name string) bool {
		return !slices.ContainsFunc(configs, func(config *clientcmdapi.Config) bool { return !o.mayChange(config, name) })
	}
	for _, m := range slices.Backward(o.merges) {
		if had, _, _ := strings.Cut(m.Context, "."); had == base && usable(m.Context) {
			return m.Context
		}
	}
	name := base
	for number := 2; !usable(name); number++ {
		name = fmt.Sprintf("%s.%d", base, number)
	}
	return name
}

// removeFromChain unlinks a context from the chain of contextInfo.Previous.
func removeFromChain(config *clientcmdapi.Config, name string) {
	before := previousOf(config.Contexts[name])
	for _, context := range config.Contexts {
		if previousOf(context) == name {
			setPrevious(context, before)
		}
	}
}
