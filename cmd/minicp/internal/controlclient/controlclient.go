// Package controlclient is the commands' client for the kinds of package control.
package controlclient

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/controlplane/control"
)

// New returns a client, without asking whether the server has the kinds.
func New(config *rest.Config) (rest.Interface, error) {
	scheme := runtime.NewScheme()
	if err := control.AddToScheme(scheme); err != nil {
		return nil, err
	}
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion, config.NegotiatedSerializer = "/apis", &control.GroupVersion, serializer.NewCodecFactory(scheme).WithoutConversion()
	return rest.RESTClientFor(config)
}

// WatchWrites calls visit for each selected write after a version, until ctx ends or something fails.
func WatchWrites(ctx context.Context, client rest.Interface, query control.Query, version string, visit func(control.Write) error) error {
	// The server ends each watch after a while.
	for ctx.Err() == nil {
		watcher, err := client.Get().Resource("writes").Param("fieldSelector", query.FieldSelector()).
			Param("watch", "true").Param("resourceVersion", version).MaxRetries(0).Watch(ctx)
		if err != nil {
			return err
		}
		for event := range watcher.ResultChan() {
			if write, ok := event.Object.(*control.Write); ok {
				version, err = write.ResourceVersion, visit(*write)
			}
			if err != nil {
				watcher.Stop()
				return err
			}
		}
	}
	return ctx.Err()
}
