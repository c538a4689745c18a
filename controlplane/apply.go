package controlplane

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/minicp-dev/minicp/controlplane/internal/manifest"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

// Apply applies the manifests in files and directories as the administrator, CRDs and
// namespaces first. It reads them all before it applies any.
func (c *Cluster) Apply(ctx context.Context, paths ...string) error {
	objects, err := manifest.Read(paths...)
	if err != nil {
		return err
	}
	return c.apply(ctx, objects)
}

// ReadManifests reads files and directories as Apply does, and applies nothing.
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

// initialObjects reads and checks what the start applies. Behaviours come first, so that no pod runs without them.
func (c Config) initialObjects() (objects []manifest.Object, err error) {
	for _, rule := range c.Behaviors {
		source := fmt.Sprintf("behavior %q", rule.Name)
		if len(validation.IsDNS1123Subdomain(rule.Name)) > 0 {
			return nil, fmt.Errorf("%s: give it a name of lower-case letters, digits and dashes", source)
		}
		if err := behavior.Validate(&rule).ToAggregate(); err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		rule.SetGroupVersionKind(behavior.GroupVersion.WithKind("PodBehavior"))
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&rule)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		objects = append(objects, manifest.Object{Unstructured: &unstructured.Unstructured{Object: content}, Source: source})
	}
	read, err := manifest.Read(c.Manifests...)
	return append(objects, read...), err
}
