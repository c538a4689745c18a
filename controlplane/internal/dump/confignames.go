package dump

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/internal/podconfig"
)

// ConfigNames says which Secrets and ConfigMaps a source has.
type ConfigNames struct {
	present sets.Set[key]
	// shown has each kind that the source shows in a namespace, and without one if it shows it in all.
	shown sets.Set[key]
}

// ConfigNames takes a dump to have all of a kind in a namespace if it has any there, and in the whole cluster if it has
// some in two namespaces.
func (d *Dump) ConfigNames() (*ConfigNames, error) {
	names := &ConfigNames{sets.New[key](), sets.New[key]()}
	namespaces := map[schema.GroupKind]sets.Set[string]{secretKind: {}, configMapKind: {}}
	for _, it := range d.items {
		if kind := it.kind.GroupKind(); namespaces[kind] != nil {
			var obj metav1.PartialObjectMetadata
			if err := json.Unmarshal(it.json, &obj); err != nil {
				return nil, fmt.Errorf("%s: %w", it.place(), err)
			}
			namespace := cmp.Or(obj.Namespace, metav1.NamespaceDefault)
			names.present.Insert(key{kind, namespace, obj.Name})
			names.shown.Insert(key{kind: kind, namespace: namespace})
			if len(namespaces[kind].Insert(namespace)) > 1 {
				names.shown.Insert(key{kind: kind})
			}
		}
	}
	return names, nil
}

// ReadConfigNames reads the names, and no values, from a live cluster. namespace is as in LiveOptions.
func ReadConfigNames(ctx context.Context, config *rest.Config, namespace string) (*ConfigNames, error) {
	d, err := ReadLive(ctx, config, LiveOptions{Namespace: namespace, configNames: true})
	if err != nil {
		return nil, err
	}
	names, err := d.ConfigNames()
	if err != nil {
		return nil, err
	}
	for resource, kind := range map[string]schema.GroupKind{"secrets": secretKind, "configmaps": configMapKind} {
		_, hidden := d.notes[unreadable][resource]
		if _, partly := d.notes[partial][resource]; hidden || partly {
			names.shown.Delete(key{kind: kind})
		} else {
			names.shown.Insert(key{kind: kind})
		}
	}
	return names, nil
}

// Lacked returns what a pod requires and the source does not have. Of the unknown ones, it would not show it if it had.
func (n *ConfigNames) Lacked(namespace string, spec *corev1.PodSpec) (missing, unknown []podconfig.Ref) {
	for _, ref := range configOf(spec) {
		switch k := configKey(namespace, ref); {
		case n.present.Has(k) || belongsToServer(k):
		case n.shown.HasAny(key{kind: k.kind}, key{kind: k.kind, namespace: namespace}):
			missing = append(missing, ref)
		default:
			unknown = append(unknown, ref)
		}
	}
	return missing, unknown
}
