package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/controlplane/internal/manifest"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/objectbehavior/behaviorcel"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

// Apply applies the manifests in files and directories as the administrator, CRDs and
// namespaces first. It reads them all before it applies any.
func (c *Cluster) Apply(ctx context.Context, paths ...string) error {
	return c.Batch(ctx, func() error { return Manifests{Paths: paths}.ApplyTo(ctx, c.RESTConfig()) })
}

// ReadManifests reads files and directories as Apply does, and applies nothing.
func ReadManifests(paths ...string) ([]*unstructured.Unstructured, error) {
	return Manifests{Paths: paths}.Read()
}

// Manifests names files and directories of manifests.
type Manifests struct {
	Paths []string
	// Stdin is read for the path "-".
	Stdin io.Reader
}

// Read returns the objects in the manifests.
func (m Manifests) Read() (objects []*unstructured.Unstructured, err error) {
	read, err := manifest.ReadFrom(m.Stdin, m.Paths...)
	for _, obj := range read {
		objects = append(objects, obj.Unstructured)
	}
	return objects, err
}

// ApplyTo is Cluster.Apply for a cluster in another process.
func (m Manifests) ApplyTo(ctx context.Context, cluster *rest.Config) error {
	objects, err := manifest.ReadFrom(m.Stdin, m.Paths...)
	if err != nil {
		return err
	}
	return apply(ctx, cluster, objects)
}

// ApplyYAML is Apply for manifests in memory.
func (c *Cluster) ApplyYAML(ctx context.Context, manifests string) error {
	objects, err := manifest.Parse("manifest", []byte(manifests))
	if err != nil {
		return err
	}
	return c.Batch(ctx, func() error { return apply(ctx, c.RESTConfig(), objects) })
}

func apply(ctx context.Context, cluster *rest.Config, objects []manifest.Object) error {
	typed, err := kubernetes.NewForConfig(cluster)
	if err != nil {
		return err
	}
	client, err := dynamic.NewForConfig(cluster)
	if err != nil {
		return err
	}
	return manifest.Apply(ctx, typed, client, objects)
}

// initialObjects reads and checks what the start applies. Behaviours come first, so that no pod runs without them.
func (c Config) initialObjects() (objects []manifest.Object, err error) {
	add := func(kind, source string, obj kube.Object, invalid field.ErrorList) {
		source = fmt.Sprintf("%s %q", source, obj.GetName())
		obj.GetObjectKind().SetGroupVersionKind(behavior.GroupVersion.WithKind(kind))
		content, problem := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
		switch {
		case len(validation.IsDNS1123Subdomain(obj.GetName())) > 0:
			problem = errors.New("give it a name of lower-case letters, digits and dashes")
		case slices.ContainsFunc(objects, func(other manifest.Object) bool { return other.Source == source }):
			problem = errors.New("another has the same name")
		case len(invalid) > 0:
			problem = invalid.ToAggregate()
		}
		if problem != nil && err == nil {
			err = fmt.Errorf("%s: %w", source, problem)
		}
		objects = append(objects, manifest.Object{Unstructured: &unstructured.Unstructured{Object: content}, Source: source})
	}
	for _, b := range c.Behaviors {
		add("PodBehavior", "behavior", &b, behavior.Validate(&b))
	}
	for _, b := range c.ObjectBehaviors {
		_, invalid := behaviorcel.Compile(&b)
		add("ObjectBehavior", "object behavior", &b, invalid)
	}
	if err != nil {
		return nil, err
	}
	read, err := manifest.ReadFrom(c.Stdin, c.Manifests...)
	return append(objects, read...), err
}
