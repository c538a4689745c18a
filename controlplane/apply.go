package controlplane

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/minicp-dev/minicp/controlplane/internal/manifest"
)

// Apply applies the manifests in files and folders as the administrator, CRDs and
// namespaces first. It reads them all before it applies any.
func (c *Cluster) Apply(ctx context.Context, paths ...string) error {
	objects, err := manifest.Read(paths...)
	if err != nil {
		return err
	}
	return c.apply(ctx, objects)
}

// ReadManifests reads files and folders as Apply does, and applies nothing.
func ReadManifests(paths ...string) (objects []*unstructured.Unstructured, err error) {
	read, err := manifest.Read(paths...)
	for _, obj := range read {
		objects = append(objects, obj.Unstructured)
	}
	return objects, err
}

// ApplyYAML is Apply for manifests in memory.
func (c *Cluster) ApplyYAML(ctx context.Context, manifests string) error {
	objects, err := manifest.Parse("manifest", []byte(manifests))
	if err != nil {
		return err
	}
	return c.apply(ctx, objects)
}

func (c *Cluster) apply(ctx context.Context, objects []manifest.Object) error {
	typed, err := kubernetes.NewForConfig(c.RESTConfig())
	if err != nil {
		return err
	}
	client, err := dynamic.NewForConfig(c.RESTConfig())
	if err != nil {
		return err
	}
	return manifest.Apply(ctx, typed, client, objects)
}
