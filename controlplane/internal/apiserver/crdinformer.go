package apiserver

import (
	"context"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	"k8s.io/apiextensions-apiserver/pkg/client/informers/externalversions"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/tools/cache"
)

// crdSource lists and watches CRDs straight on their storage, so that no schema is encoded.
type crdSource struct {
	storage rest.StandardStorage
	// prepare gets its own copy of each CRD, with packed schemas.
	prepare func(*apiextensionsv1.CustomResourceDefinition) (*apiextensionsv1.CustomResourceDefinition, error)
}

// newInformers returns a factory whose informer of CRDs has them as prepare returns them.
func (c *crdServer) newInformers(prepare func(*apiextensionsv1.CustomResourceDefinition) (*apiextensionsv1.CustomResourceDefinition, error)) externalversions.SharedInformerFactory {
	source, example := crdSource{c.storages[crdResource.Resource].(rest.StandardStorage), prepare}, &apiextensionsv1.CustomResourceDefinition{}
	factory := externalversions.NewSharedInformerFactory(nil, 0)
	factory.InformerFor(example, func(clientset.Interface, time.Duration) cache.SharedIndexInformer {
		return cache.NewSharedIndexInformer(&cache.ListWatch{ListWithContextFunc: source.list, WatchFuncWithContext: source.watch}, example, 0, cache.Indexers{})
	})
	return factory
}

func (s crdSource) convert(stored *apiextensions.CustomResourceDefinition) (*apiextensionsv1.CustomResourceDefinition, error) {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	// Unlike the scheme's conversion, this leaves the schemas packed.
	if err := apiextensionsv1.Convert_apiextensions_CustomResourceDefinition_To_v1_CustomResourceDefinition(stored.DeepCopy(), crd, nil); err != nil {
		return nil, err
	}
	return s.prepare(crd)
}

func (s crdSource) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	obj, err := s.storage.List(ctx, &internalversion.ListOptions{})
	if err != nil {
		return nil, err
	}
	stored := obj.(*apiextensions.CustomResourceDefinitionList)
	list := &apiextensionsv1.CustomResourceDefinitionList{ListMeta: stored.ListMeta}
	for i := range stored.Items {
		crd, err := s.convert(&stored.Items[i])
		if err != nil {
			return nil, err
		}
		list.Items = append(list.Items, *crd)
	}
	return list, nil
}

func (s crdSource) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	stored, err := s.storage.Watch(ctx, &internalversion.ListOptions{
		ResourceVersion: options.ResourceVersion, SendInitialEvents: options.SendInitialEvents, AllowWatchBookmarks: options.AllowWatchBookmarks,
	})
	if err != nil {
		return nil, err
	}
	events := make(chan watch.Event)
	converted := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer stored.Stop()
		for event := range stored.ResultChan() {
			select {
			case events <- s.convertEvent(event):
			case <-converted.StopChan():
				return
			}
		}
	}()
	return converted, nil
}

func (s crdSource) convertEvent(event watch.Event) watch.Event {
	if shared, ok := event.Object.(runtime.CacheableObject); ok {
		event.Object = shared.GetObject()
	}
	if stored, ok := event.Object.(*apiextensions.CustomResourceDefinition); ok {
		var err error
		if event.Object, err = s.convert(stored); err != nil {
			return watch.Event{Type: watch.Error, Object: &apierrors.NewInternalError(err).ErrStatus}
		}
	}
	return event
}
