package bench

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
)

// FromObjects returns a workload of the user's own objects. It creates them in order in the run's namespace, and times
// them until their pods are Ready or have succeeded.
func FromObjects(path string, objects []*unstructured.Unstructured) Workload {
	return Workload{Name: filepath.Base(path), unit: "pods", nodes: 100, execute: func(ctx context.Context, r *run) error {
		groups, err := restmapper.GetAPIGroupResources(r.client.Discovery())
		if err != nil {
			return err
		}
		client, err := dynamic.NewForConfig(r.target.Config)
		if err != nil {
			return err
		}
		mapper, count := restmapper.NewDiscoveryRESTMapper(groups), 0
		resources := make([]dynamic.ResourceInterface, len(objects))
		for i, obj := range objects {
			kind := obj.GroupVersionKind()
			mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
			if err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
				return fmt.Errorf("%s: a %s belongs to no namespace, and a run keeps to its own: apply it beforehand", path, kind.Kind)
			}
			resources[i], count = client.Resource(mapping.Resource).Namespace(r.namespace), count+podsOf(obj, r.Nodes)
		}
		count = cmp.Or(r.Size, count)
		if count == 0 {
			return fmt.Errorf("%s asks for no pods that can be counted: give their number with --size", path)
		}
		return r.timePods(ctx, count, func() error {
			for i, obj := range objects {
				obj = obj.DeepCopy()
				obj.SetNamespace(r.namespace)
				obj.SetResourceVersion("")
				if _, err := resources[i].Create(ctx, obj, metav1.CreateOptions{}); err != nil {
					return err
				}
			}
			return nil
		})
	}}
}

func podsOf(obj *unstructured.Unstructured, nodes int) int {
	field := func(name string, otherwise int) int {
		if value, found, _ := unstructured.NestedInt64(obj.Object, "spec", name); found {
			return int(value)
		}
		return otherwise
	}
	switch obj.GetKind() {
	case "Pod":
		return 1
	case "Deployment", "ReplicaSet", "StatefulSet", "ReplicationController":
		return field("replicas", 1)
	case "Job":
		return field("completions", field("parallelism", 1))
	case "DaemonSet":
		return nodes
	}
	return 0
}
