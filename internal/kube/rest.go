package kube

import (
	"context"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
)

// restAPI implements API with ordinary HTTP requests.
type restAPI struct {
	client  func() kubernetes.Interface
	dynamic dynamic.Interface
	catalog Catalog
}

// NewRESTAPI returns an API that works against any server. Without a catalog it
// knows the built-in kinds only.
func NewRESTAPI(client func() kubernetes.Interface, dynamic dynamic.Interface, catalog Catalog) API {
	return restAPI{client, dynamic, catalog}
}

func (a restAPI) resource(obj Object) (dynamic.ResourceInterface, schema.GroupVersionKind, error) {
	kind := obj.GetObjectKind().GroupVersionKind()
	if kinds, _, err := scheme.Scheme.ObjectKinds(obj); err == nil {
		kind = kinds[0]
	}
	if kind.Empty() {
		return nil, kind, fmt.Errorf("a %T must say its apiVersion and kind", obj)
	}
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	if a.catalog != nil {
		if known, ok := a.catalog.ResourceFor(kind.GroupKind()); ok {
			resource.Resource = known.Resource
		}
	}
	return a.dynamic.Resource(resource).Namespace(obj.GetNamespace()), kind, nil
}

// exchange sends obj, and returns the response converted to obj's Go type.
func (a restAPI) exchange(obj Object, send func(dynamic.ResourceInterface, *unstructured.Unstructured) (*unstructured.Unstructured, error)) (Object, error) {
	resource, kind, err := a.resource(obj)
	if err != nil {
		return nil, err
	}
	body := &unstructured.Unstructured{}
	if body.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(obj.DeepCopyObject()); err != nil {
		return nil, err
	}
	body.SetGroupVersionKind(kind)
	response, err := send(resource, body)
	if err != nil {
		return nil, err
	}
	if _, ok := obj.(*unstructured.Unstructured); ok {
		return response, nil
	}
	typed := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(Object)
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(response.Object, typed)
}

func (a restAPI) Get(ctx context.Context, like Object) (Object, error) {
	return a.exchange(like, func(r dynamic.ResourceInterface, _ *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		return r.Get(ctx, like.GetName(), metav1.GetOptions{})
	})
}

func (a restAPI) Create(ctx context.Context, obj Object) (Object, error) {
	return a.exchange(obj, func(r dynamic.ResourceInterface, body *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		return r.Create(ctx, body, metav1.CreateOptions{})
	})
}

func (a restAPI) Update(ctx context.Context, obj Object, subresource string) (Object, error) {
	return a.exchange(obj, func(r dynamic.ResourceInterface, body *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		if subresource == "" {
			return r.Update(ctx, body, metav1.UpdateOptions{})
		}
		return r.Update(ctx, body, metav1.UpdateOptions{}, subresource)
	})
}

func (a restAPI) Delete(ctx context.Context, obj Object, options metav1.DeleteOptions) error {
	resource, _, err := a.resource(obj)
	if err != nil {
		return err
	}
	return resource.Delete(ctx, obj.GetName(), options)
}

func (a restAPI) Bind(ctx context.Context, binding *corev1.Binding) error {
	return a.client().CoreV1().Pods(binding.Namespace).Bind(ctx, binding, metav1.CreateOptions{})
}
