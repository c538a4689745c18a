package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/minicp-dev/minicp/controlplane/internal/dump"
	"github.com/minicp-dev/minicp/controlplane/internal/manifest"
	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/podlimit"
)

// Source is a cluster to import: either saved objects, or a live cluster, which is only read.
type Source struct {
	// Paths are files and directories with the output of kubectl get -o yaml or json, of kubectl cluster-info dump, or of Dump.
	Paths []string
	// Stdin is read for the path "-".
	Stdin io.Reader

	// Kubeconfig and Context name a live cluster as kubectl's flags do. RESTConfig takes the place of both.
	Kubeconfig, Context string
	RESTConfig          *rest.Config
	// Namespace is read alone if RBAC hides the others. It defaults to the context's.
	Namespace string
}

// Resolve reads the kubeconfig of a live source into its RESTConfig.
func (s Source) Resolve() (_ Source, err error) {
	named := s.Kubeconfig != "" || s.Context != ""
	if len(s.Paths) > 0 && (named || s.RESTConfig != nil) {
		return s, errors.New("import either from files or from a live cluster, not from both")
	} else if !named || s.RESTConfig != nil {
		return s, nil
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = s.Kubeconfig
	raw, err := rules.Load()
	if err != nil {
		return s, err
	}
	chosen := clientcmd.NewNonInteractiveClientConfig(*raw, s.Context, &clientcmd.ConfigOverrides{}, rules)
	if s.RESTConfig, err = chosen.ClientConfig(); err != nil {
		return s, fmt.Errorf("the cluster to import: %w", err)
	}
	namespace, _, err := chosen.Namespace()
	s.Namespace = cmp.Or(s.Namespace, namespace)
	return s, err
}

func (s Source) isZero() bool {
	return len(s.Paths) == 0 && s.RESTConfig == nil && s.Kubeconfig == "" && s.Context == ""
}

func (s Source) read(ctx context.Context) (*dump.Dump, error) {
	s, err := s.Resolve()
	switch {
	case err != nil:
		return nil, err
	case s.RESTConfig != nil:
		return dump.ReadLive(ctx, s.RESTConfig, dump.LiveOptions{Namespace: s.Namespace})
	}
	return dump.ReadFiles(ctx, s.Stdin, s.Paths...)
}

// DumpOptions say what Dump writes.
type DumpOptions struct {
	// KeepValues keeps ConfigMaps' data and the literal values of env. Secrets' values are never kept.
	KeepValues bool
	// JSON is written instead of YAML.
	JSON bool
}

// Dump writes a source's objects as one List that can be shared and imported. It returns a summary, a line for each fact.
func Dump(ctx context.Context, source Source, out io.Writer, options DumpOptions) ([]string, error) {
	d, err := source.read(ctx)
	if err != nil {
		return nil, err
	}
	return d.Write(out, options.KeepValues, options.JSON)
}

// ImportSummary says what this start loaded, skipped and made up, with a line for each fact. It is empty without an import.
func (c *Cluster) ImportSummary() []string { return c.imported.Summary() }

// prepareImport reads Config.From, and takes in the saved objects among the manifests.
func (c *Cluster) prepareImport(ctx context.Context, manifests []manifest.Object) (err error) {
	_, absent := os.Stat(filepath.Join(c.config.DataDir, startedFile))
	d, existing := &dump.Dump{}, c.config.DataDir != "" && absent == nil
	if !c.config.From.isZero() {
		if existing {
			return fmt.Errorf("%s holds a cluster already, and only a new one can import another: delete it, or choose another name or data dir", c.config.DataDir)
		}
		if d, err = c.config.From.read(ctx); err != nil {
			return err
		}
	}
	for _, obj := range manifests {
		if err := d.AddManifest(obj.Unstructured, obj.Source); err != nil {
			return err
		}
	}
	if !d.Empty() {
		c.imported, err = d.Prepare(ctx, dump.Options{Existing: existing})
	}
	return err
}

// loadImport runs before the watch cache opens, so that no component sees a part of the objects.
func (c *Cluster) loadImport(ctx context.Context) error {
	if c.imported == nil {
		return nil
	}
	if limit := cmp.Or(c.config.PodLimit, podlimit.Default); c.imported.Count("Pod") > limit {
		return fmt.Errorf("cannot import %d pods: the pod limit is %d, so raise it", c.imported.Count("Pod"), limit)
	}
	return c.imported.Load(ctx, c.backend)
}

// withoutImported returns the manifests that are left to apply after the import.
func (c *Cluster) withoutImported(manifests []manifest.Object) []manifest.Object {
	return slices.DeleteFunc(manifests, func(obj manifest.Object) bool { return c.imported.Covers(obj.Unstructured) })
}

// provisioners adds those of imported storage classes to the names that the simulated provisioner answers to.
func (c *Cluster) provisioners() []string {
	names := slices.Clone(c.config.Provisioners)
	for _, obj := range c.hub.List(storagev1.Resource("storageclasses"), "") {
		if class := obj.(*storagev1.StorageClass); metav1.HasAnnotation(class.ObjectMeta, imported.SimulatedAnnotation) {
			names = append(names, class.Provisioner)
		}
	}
	return names
}
