package parity

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	restclient "k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

var (
	record     = flag.String("record", "", "kubeconfig of an upstream API server to record answers from")
	sampleSize = flag.Int("mutations", 50, "how many mutations of each seed to replay; 0 is all")
	sampleSeed = flag.Uint64("seed", 1, "seed that picks those mutations")
)

// object is JSON of any shape, since the tests send what no Go type could hold.
type object = map[string]any

// server is the API server under test, or the one that is being recorded.
type server struct {
	host   string
	client *http.Client
	// resources has the discovery entries by group version and name.
	resources map[string]metav1.APIResource
}

func connect(t *testing.T) *server {
	var config *restclient.Config
	if *record == "" {
		p := currentProfile(t)
		config = cptest.Start(t, controlplane.Config{
			Nodes: controlplane.NoNodes, Controllers: []string{"-*"}, KubernetesVersion: p.Version, FeatureGates: p.Gates,
		}).RESTConfig()
	} else {
		config = must(clientcmd.BuildConfigFromFlags("", *record))(t)
	}
	return connectTo(t, config)
}

func connectTo(t *testing.T, config *restclient.Config) *server {
	config.UserAgent = "apidiff"
	s := &server{host: config.Host, client: must(restclient.HTTPClientFor(config))(t), resources: map[string]metav1.APIResource{}}
	_, lists, err := kubernetes.NewForConfigOrDie(config).Discovery().ServerGroupsAndResources()
	if err != nil {
		t.Fatal(err)
	}
	for _, list := range lists {
		for _, entry := range list.APIResources {
			s.resources[list.GroupVersion+"/"+entry.Name] = entry
		}
	}
	s.call(t, request{method: http.MethodDelete, path: "/apis/storage.k8s.io/v1/storageclasses/standard"}) // upstream has no default class
	return s
}

func must[V any](value V, err error) func(*testing.T) V {
	return func(t *testing.T) V {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

type request struct {
	method, path        string
	contentType, accept string
	// as and group are impersonated.
	as, group string
	body      any
}

type reply struct {
	status   int
	body     object
	warnings []string
}

func (r reply) ok() bool { return r.status/100 == 2 }

func (s *server) call(t *testing.T, r request) reply {
	var body io.Reader
	if r.body != nil {
		body = strings.NewReader(encode(r.body))
	}
	sent := must(http.NewRequestWithContext(context.WithoutCancel(t.Context()), r.method, s.host+r.path, body))(t)
	sent.Header.Set("Content-Type", cmp.Or(r.contentType, "application/json"))
	sent.Header.Set("Accept", cmp.Or(r.accept, "application/json"))
	if r.as != "" {
		sent.Header.Set("Impersonate-User", r.as)
	}
	if r.group != "" {
		sent.Header.Set("Impersonate-Group", r.group)
	}
	response := must(s.client.Do(sent))(t) //nolint:bodyclose // it is, below
	text := must(io.ReadAll(response.Body))(t)
	got := reply{status: response.StatusCode, warnings: response.Header.Values("Warning")}
	if errors.Join(json.Unmarshal(text, &got.body), response.Body.Close()) != nil {
		got.body = object{"message": string(text)}
	}
	return got
}

func (s *server) createNamespace(t *testing.T, name string, labels any) string {
	at := "/api/v1/namespaces/" + name
	s.call(t, request{method: http.MethodPost, path: path.Dir(at), body: object{"metadata": object{"name": name, "labels": labels}}})
	s.call(t, request{method: http.MethodPost, path: at + "/serviceaccounts", body: object{"metadata": object{"name": "default"}}})
	return at
}

// collection returns the URL path of an object's resource.
func (s *server) collection(obj object, namespace string) string {
	groupVersion, kind := obj["apiVersion"].(string), obj["kind"].(string)
	found := metav1.APIResource{Name: strings.ToLower(kind) + "s", Namespaced: true} // a custom resource
	for key, entry := range s.resources {
		if entry.Kind == kind && path.Dir(key) == groupVersion {
			found = entry
		}
	}
	at := "/apis/" + groupVersion
	if groupVersion == "v1" {
		at = "/api/v1"
	}
	if found.Namespaced {
		at += "/namespaces/" + namespace
	}
	return at + "/" + found.Name
}

// serves tells whether discovery has an object's resource, with a subresource unless that is empty or ".".
func (s *server) serves(obj object, subresource string) bool {
	_, found := s.resources[path.Join(obj["apiVersion"].(string), path.Base(s.collection(obj, "")), subresource)]
	return found
}

func (s *server) remove(t *testing.T, at string) {
	left := s.call(t, request{method: http.MethodDelete, path: at, body: object{"gracePeriodSeconds": 0, "propagationPolicy": "Background"}})
	if lookup(left.body, "metadata.finalizers") != nil && left.body["kind"] != "CustomResourceDefinition" {
		s.call(t, request{method: http.MethodPatch, path: at, contentType: mergePatch, body: object{"metadata": object{"finalizers": nil}}})
	}
}
