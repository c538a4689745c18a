package cptest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/term"
)

const (
	reportTimeout = 10 * time.Second
	shownEvents   = 20
)

// objectClient is a client for one named object.
type objectClient struct {
	dynamic.ResourceInterface
	name string
	// history selects the writes of the object, and of all that it owns.
	history control.Query
}

func (c *Cluster) find(object string) (objectClient, error) {
	ref, err := readiness.ParseRef(c.namespace, object)
	if err != nil {
		return objectClient{}, err
	}
	discovery := memory.NewMemCacheClient(c.client.Discovery())
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(discovery), discovery, nil)
	kind, err := mapper.KindFor(schema.ParseGroupResource(strings.ToLower(ref.Kind)).WithVersion(""))
	if err != nil {
		return objectClient{}, fmt.Errorf("%s: the cluster serves no such kind: %w", object, err)
	}
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return objectClient{}, err
	}
	client, err := dynamic.NewForConfig(c.observer)
	if err != nil {
		return objectClient{}, err
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		ref.Namespace = ""
	}
	return objectClient{client.Resource(mapping.Resource).Namespace(ref.Namespace), ref.Name,
		control.Query{Resource: mapping.Resource.GroupResource().String(), Namespace: ref.Namespace, Name: ref.Name, Owned: true},
	}, nil
}

func (l objectClient) listWatch() cache.ListerWatcher {
	only := fields.OneTermEqualSelector("metadata.name", l.name).String()
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = only
			return l.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = only
			return l.Watch(ctx, options)
		},
	}
}

// failureReport is what a failed wait prints. Sections that cannot be read are left
// out, so that their errors do not hide the failure itself.
func (c *Cluster) failureReport(object string, diagnose bool) (text string) {
	ctx, cancel := context.WithTimeout(context.Background(), reportTimeout)
	defer cancel()
	_ = c.cluster.Settle(ctx)
	ctx, cancel = context.WithTimeout(context.Background(), reportTimeout)
	defer cancel()
	found, err := c.find(object)
	if err != nil {
		return ""
	}
	obj, err := found.Get(ctx, found.name, metav1.GetOptions{})
	if err != nil {
		text = section(object, err.Error())
		if others, err := found.List(ctx, metav1.ListOptions{Limit: shownEvents}); err == nil && len(others.Items) > 0 {
			var names []string
			for _, other := range others.Items {
				names = append(names, other.GetName())
			}
			text += section("others of its kind", strings.Join(names, ", "))
		}
		return text + c.historyReport(found.history) + c.events(c.namespace, func(event corev1.Event) bool { return event.Type == corev1.EventTypeWarning })
	}
	if diagnose {
		_ = c.withReadiness(object, func(client *readiness.Client, ref readiness.Ref) error {
			diagnosis, err := client.Diagnose(ctx, ref)
			if err == nil {
				text = section("diagnosis", diagnosis.String())
			}
			return err
		})
	}
	// Include the events of its children, which share its name prefix, and all warnings, which may concern its dependencies.
	text += c.events(obj.GetNamespace(), func(event corev1.Event) bool {
		return event.Type == corev1.EventTypeWarning || event.InvolvedObject.UID == obj.GetUID() || strings.HasPrefix(event.InvolvedObject.Name, obj.GetName()+"-")
	})
	obj.SetManagedFields(nil)
	shown, _ := yaml.Marshal(obj.Object)
	return text + c.historyReport(found.history) + section(object, string(shown))
}

// events formats a namespace's latest events. A nil filter selects all.
func (c *Cluster) events(namespace string, wanted func(corev1.Event) bool) string {
	ctx, cancel := context.WithTimeout(context.Background(), reportTimeout)
	defer cancel()
	client, err := kubernetes.NewForConfig(c.observer)
	if err != nil {
		return ""
	}
	list, err := client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return ""
	}
	events := slices.DeleteFunc(list.Items, func(event corev1.Event) bool { return wanted != nil && !wanted(event) })
	slices.SortFunc(events, func(a, b corev1.Event) int {
		return cmp.Or(cmp.Compare(len(a.ResourceVersion), len(b.ResourceVersion)), cmp.Compare(a.ResourceVersion, b.ResourceVersion))
	})
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, event := range events[max(len(events)-shownEvents, 0):] {
		at, about, repeats := event.LastTimestamp.Time, event.InvolvedObject, ""
		if at.IsZero() {
			at = event.CreationTimestamp.Time
		}
		if event.Series != nil {
			at, event.Count = event.Series.LastObservedTime.Time, event.Series.Count
		}
		if event.Count > 1 {
			repeats = fmt.Sprintf(" (x%d)", event.Count)
		}
		_, _ = fmt.Fprintf(table, "%s ago\t%s\t%s/%s\t%s: %s%s\n", duration.HumanDuration(c.Now().Sub(at)), event.Type,
			strings.ToLower(about.Kind), about.Name, event.Reason, strings.Join(strings.Fields(event.Message), " "), repeats)
	}
	_ = table.Flush()
	return section("events", cmp.Or(out.String(), "none"))
}

// section indents a body under its title. Control characters, which objects may hold, become visible.
func section(title, body string) string {
	body = term.EscapeExcept(strings.TrimRight(body, "\n"), "\n")
	return "\n\n" + title + ":\n  " + strings.ReplaceAll(body, "\n", "\n  ")
}

// saveHistory writes the history among a test's artifacts, which go test keeps if it is given -artifacts.
func (c *Cluster) saveHistory() {
	writes, _ := c.cluster.History(control.Query{})
	if keep := flag.Lookup("test.artifacts"); len(writes) == 0 || keep == nil || keep.Value.String() != "true" {
		return
	}
	file, err := os.CreateTemp(c.t.ArtifactDir(), "history-*.json")
	if err == nil {
		err = errors.Join(json.NewEncoder(file).Encode(writes), file.Close())
	}
	if err != nil {
		c.t.Logf("saving the cluster's history: %v", err)
		return
	}
	c.t.Logf("to see the cluster's history: minicp history --from %s --html history.html", file.Name())
}
