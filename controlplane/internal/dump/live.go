package dump

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

const (
	pageSize = 500
	// maxLists is how many resources are read at once.
	maxLists = 4
	// metadataOnly has no fallback, so that a Secret's values never leave its server.
	metadataOnly = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// LiveOptions say what ReadLive reads.
type LiveOptions struct {
	// Namespace is read alone if RBAC hides the list of namespaces.
	Namespace string
	// ForSimulation reads only the kinds that Options.ForSimulation keeps.
	ForSimulation bool
	// configNames reads only the metadata of Secrets and ConfigMaps.
	configNames bool
}

type liveReader struct {
	client     rest.Interface
	namespaces func() []string
	namesOnly  bool
}

// ReadLive lists every resource that RBAC allows, in pages. It sends only GET requests, and reads only the metadata of Secrets.
func ReadLive(ctx context.Context, config *rest.Config, options LiveOptions) (*Dump, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandler, config.WarningHandlerWithContext = -1, rest.NoWarnings{}, nil
	connections, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	defer connections.CloseIdleConnections()
	apis, err := discovery.NewDiscoveryClientForConfigAndClient(config, connections)
	if err != nil {
		return nil, err
	}
	d := &Dump{}
	resources, err := d.discover(ctx, apis, options)
	if err != nil {
		return nil, fmt.Errorf("reading the cluster at %s: %w", config.Host, err)
	}
	r := liveReader{client: apis.RESTClient(), namesOnly: options.configNames}
	r.namespaces = sync.OnceValue(func() []string { return r.listNamespaces(ctx, options.Namespace) })

	results := make([]listResult, len(resources))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxLists)
	for i, resource := range resources {
		group.Go(func() (err error) {
			if results[i], err = r.read(ctx, resource); err != nil {
				return fmt.Errorf("reading %s from %s: %w", resource.GroupResource(), config.Host, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i, result := range results {
		if d.items = append(d.items, result.items...); result.note != "" {
			d.notes.add(result.note, resources[i].GroupResource().String(), 0)
		}
	}
	if d.Empty() && !options.configNames {
		return nil, fmt.Errorf("these credentials may list nothing in the cluster at %s", config.Host)
	}
	return d, nil
}

// discover returns the resources to read, in a fixed order.
func (d *Dump) discover(ctx context.Context, apis *discovery.DiscoveryClient, options LiveOptions) (resources []kube.Resource, _ error) {
	lists, err := apis.ServerPreferredResourcesWithContext(ctx)
	if failed, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok && len(lists) > 0 {
		for version := range failed.Groups {
			d.notes.add(unreadable, version.String(), 0)
		}
	} else if err != nil {
		return nil, err
	}
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "watch"}}, lists) {
		version, _ := schema.ParseGroupVersion(list.GroupVersion)
		for _, r := range list.APIResources {
			kind := schema.GroupKind{Group: version.Group, Kind: r.Kind}
			_, builtIn := storedKinds()[kind]
			if options.configNames && kind != secretKind && kind != configMapKind {
				continue
			}
			if !transient(kind) && (builtIn || version.Group != behavior.GroupVersion.Group) && (!options.ForSimulation || builtIn && AffectsPods(kind)) {
				resources = append(resources, kube.Resource{GroupVersionResource: version.WithResource(r.Name), Kind: r.Kind, Namespaced: r.Namespaced})
			}
		}
	}
	slices.SortFunc(resources, func(a, b kube.Resource) int { return strings.Compare(a.String(), b.String()) })
	return resources, nil
}

type listResult struct {
	items []item
	// note is the topic of the summary under which the resource has to be named, if any.
	note string
}

// read lists a resource in all namespaces or, failing that, in those that RBAC allows.
func (r liveReader) read(ctx context.Context, resource kube.Resource) (result listResult, err error) {
	result.items, err = r.list(ctx, resource, "")
	_, builtIn := storedKinds()[schema.GroupKind{Group: resource.Group, Kind: resource.Kind}]
	// A custom resource fails while its conversion webhook is down, and an aggregated one while its server is.
	if _, answered := errors.AsType[*apierrors.StatusError](err); !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) && (builtIn || !answered) {
		return result, err
	}
	if result.note = unreadable; !resource.Namespaced || !apierrors.IsForbidden(err) {
		return result, nil
	}
	for _, namespace := range r.namespaces() {
		if items, err := r.list(ctx, resource, namespace); err == nil {
			result = listResult{append(result.items, items...), partial}
		} else if !apierrors.IsForbidden(err) {
			return result, err
		}
	}
	return result, nil
}

func (r liveReader) listNamespaces(ctx context.Context, fallback string) (names []string) {
	items, err := r.list(ctx, storedKinds()[namespaceKind].Resource, "")
	if err != nil {
		return []string{cmp.Or(fallback, metav1.NamespaceDefault)}
	}
	for _, it := range items {
		var h head
		if json.Unmarshal(it.json, &h) == nil {
			names = append(names, h.Metadata.Name)
		}
	}
	return names
}

func (r liveReader) list(ctx context.Context, resource kube.Resource, namespace string) (items []item, _ error) {
	kind, root := resource.GroupVersion().WithKind(resource.Kind), "/apis"
	if resource.Group == "" {
		root = "/api"
	}
	for token := ""; ; {
		request := r.client.Get().AbsPath(root, resource.Group, resource.Version).NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource).
			Param("limit", strconv.Itoa(pageSize)).SetHeader("Accept", runtime.ContentTypeJSON)
		if token != "" {
			request.Param("continue", token)
		}
		if kind.GroupKind() == secretKind || r.namesOnly {
			request.SetHeader("Accept", metadataOnly)
		}
		response := request.Do(ctx)
		err := response.Error()
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) && status.ErrStatus.Continue != "" {
			// Go on from the same object, at a newer revision.
			token = status.ErrStatus.Continue
			continue
		} else if err != nil {
			return nil, err
		}
		var page struct {
			head
			Items []json.RawMessage `json:"items"`
		}
		body, _ := response.Raw()
		if err := json.Unmarshal(body, &page); err != nil {
			return nil, err
		}
		for _, data := range page.Items {
			it := item{kind, data, func() string { return "a " + resource.Kind + " of the cluster" }}
			if it.json, err = withoutSecrets(it); err != nil {
				return nil, err
			}
			items = append(items, it)
		}
		if token = page.Metadata.Continue; token == "" {
			return items, nil
		}
	}
}
