package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

const widgetWatchers = 10

// widget is what the client reads of the workload's custom resource.
type widget struct {
	Metadata struct{ Name, ResourceVersion string }
	Status   struct{ Phase string }
}

// widgets is the client of that resource.
type widgets struct {
	client      rest.Interface
	group, path string
}

func (w widgets) request(request *rest.Request, path ...string) *rest.Request {
	return request.AbsPath(append([]string{w.path}, path...)...).SetHeader("Accept", runtime.ContentTypeJSON)
}

func (w widgets) list(ctx context.Context) (version string, items []widget, err error) {
	var list struct {
		Metadata metav1.ListMeta
		Items    []widget
	}
	data, err := w.request(w.client.Get()).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(data, &list)
	}
	return list.Metadata.ResourceVersion, list.Items, err
}

// watch calls seen for each of count widgets as it gets its status. It resumes a watch that the server ends.
func (w widgets) watch(ctx context.Context, version string, count int, seen func(name string)) error {
	for count > 0 {
		stream, err := w.request(w.client.Get()).Param("watch", "true").Param("resourceVersion", version).Stream(ctx)
		if err != nil {
			return err
		}
		for events := json.NewDecoder(stream); count > 0; {
			var event struct {
				Type   watch.EventType
				Object widget
			}
			if err = events.Decode(&event); err != nil {
				break
			}
			version = event.Object.Metadata.ResourceVersion
			if event.Object.Status.Phase != "" {
				seen(event.Object.Metadata.Name)
				count--
			}
		}
		_ = stream.Close()
		// The object of an ERROR event is a Status, whose status is a string.
		if _, failed := errors.AsType[*json.UnmarshalTypeError](err); failed {
			return errors.New("the server ended a watch of the custom resources with an error")
		}
	}
	return nil
}

func (w widgets) write(ctx context.Context, name string) error {
	object := fmt.Appendf(nil, `{"apiVersion":"%s/v1","kind":"Widget","metadata":{"name":%q,"labels":{"app":"bench"}},`+
		`"spec":{"image":"example.com/widget:1.0","replicas":3,"args":["--port=8080","--verbose"]}}`, w.group, name)
	if err := w.request(w.client.Patch(types.ApplyPatchType), name).Param("fieldManager", "minicp-bench").Body(object).Do(ctx).Error(); err != nil {
		return err
	}
	return w.request(w.client.Patch(types.MergePatchType), name, "status").Body([]byte(`{"status":{"phase":"Ready"}}`)).Do(ctx).Error()
}

func (r *run) defineWidgets(ctx context.Context) (widgets, error) {
	type props = apiextensionsv1.JSONSchemaProps
	object := func(properties map[string]props) props { return props{Type: "object", Properties: properties} }
	text := props{Type: "string"}
	schema := object(map[string]props{
		"spec":   object(map[string]props{"image": text, "replicas": {Type: "integer"}, "args": {Type: "array", Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &text}}}),
		"status": object(map[string]props{"phase": text}),
	})
	w := widgets{client: r.client.CoreV1().RESTClient(), group: r.namespace + ".example.com"}
	w.path = "/apis/" + w.group + "/v1/namespaces/" + r.namespace + "/widgets"
	client, err := apiextensions.NewForConfig(r.config)
	if err != nil {
		return w, err
	}
	r.removeLater(client.CustomResourceDefinitions().DeleteCollection)
	_, err = client.CustomResourceDefinitions().Create(ctx, &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: r.meta("widgets." + w.group),
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: w.group, Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Widget", Plural: "widgets"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &schema},
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
			}},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return w, err
	}
	return w, until(ctx, r.Patience, func(ctx context.Context) (bool, error) {
		_, _, err := w.list(ctx)
		return err == nil, nil
	})
}

func customResources(ctx context.Context, r *run) error {
	w, err := r.defineWidgets(ctx)
	if err != nil {
		return err
	}
	version, _, err := w.list(ctx)
	if err != nil {
		return err
	}
	err = r.measure(ctx, r.Size, func() error {
		group, ctx := errgroup.WithContext(ctx)
		sightings := make(map[string]*atomic.Int32, r.Size)
		for i := range r.Size {
			sightings["widget-"+strconv.Itoa(i)] = &atomic.Int32{}
		}
		for range widgetWatchers {
			group.Go(func() error {
				return w.watch(ctx, version, r.Size, func(name string) {
					if count := sightings[name]; count != nil && count.Add(1) == widgetWatchers {
						r.tracker.mark(name, ready)
					}
				})
			})
		}
		group.Go(func() error {
			return r.untilReady(ctx, r.Size, func() error {
				return r.inParallel(ctx, r.Size, func(ctx context.Context, i int) error {
					name := "widget-" + strconv.Itoa(i)
					r.tracker.mark(name, created)
					return w.write(ctx, name)
				})
			})
		})
		return group.Wait()
	})
	if err != nil {
		return err
	}
	_, items, err := w.list(ctx)
	if items = slices.DeleteFunc(items, func(w widget) bool { return w.Status.Phase == "" }); err == nil && len(items) != r.Size {
		return fmt.Errorf("wrong end state: there are %d custom resources with a status instead of %d", len(items), r.Size)
	}
	return err
}
