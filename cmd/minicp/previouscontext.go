package main

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// A cluster's context notes which one was current before it. The notes form a chain
// that leads back to the user's own, in whatever order the clusters are deleted.
const contextExtension = "minicp.dev"

type contextNote struct {
	Previous string `json:"previous"`
}

func previousOf(context *clientcmdapi.Context) string {
	if context == nil {
		return ""
	}
	var note contextNote
	if raw, ok := context.Extensions[contextExtension].(*runtime.Unknown); !ok || json.Unmarshal(raw.Raw, &note) != nil {
		return ""
	}
	return note.Previous
}

func setPrevious(context *clientcmdapi.Context, name string) {
	if delete(context.Extensions, contextExtension); name == "" {
		return
	}
	if context.Extensions == nil {
		context.Extensions = map[string]runtime.Object{}
	}
	raw, _ := json.Marshal(contextNote{name}) // a string always encodes
	context.Extensions[contextExtension] = &runtime.Unknown{Raw: raw, ContentType: runtime.ContentTypeJSON}
}

// passOver takes a context out of the chain.
func passOver(config *clientcmdapi.Config, name string) {
	before := previousOf(config.Contexts[name])
	for _, context := range config.Contexts {
		if previousOf(context) == name {
			setPrevious(context, before)
		}
	}
}
