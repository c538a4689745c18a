package twin

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/controlplane/internal/dump"
	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/podconfig"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/prose"
)

// configNames returns the source's Secrets and ConfigMaps, which a simulation does without.
func (t *Twin) configNames(ctx context.Context) (*dump.ConfigNames, error) {
	if t.source.RESTConfig != nil {
		return dump.ReadConfigNames(ctx, t.source.RESTConfig, t.source.Namespace)
	}
	d, err := t.read(ctx)
	if err != nil {
		return nil, err
	}
	return d.ConfigNames()
}

// checkConfig refuses the applied workloads whose pods would wait for a Secret or a ConfigMap. It only notes one that the
// source may have without showing it, or that the manifests' own operators and Jobs may create.
func (t *Twin) checkConfig(ctx context.Context, s *simulation, objects []*unstructured.Unstructured, namespace string, applied *applyResult) error {
	provided, mayCreate := sets.New[readiness.Ref](), false
	for _, obj := range objects {
		provided.Insert(readiness.Ref{Kind: obj.GetKind(), Namespace: cmp.Or(obj.GetNamespace(), namespace, metav1.NamespaceDefault), Name: obj.GetName()})
		_, stored := s.env.Catalog.ResourceFor(obj.GroupVersionKind().GroupKind())
		mayCreate = mayCreate || !stored || obj.GetKind() == "Job" && obj.GetAnnotations()["helm.sh/hook"] != ""
	}
	names := sync.OnceValues(func() (*dump.ConfigNames, error) { return t.configNames(ctx) })
	after, assumed := s.summarize(), sets.New[string]()
	for _, ref := range after.refs() {
		spec := newSpec(s.before.of(ref), after.of(ref))
		if spec == nil || !provided.Has(ref) {
			continue
		}
		source, err := names()
		if err != nil {
			return err
		}
		lacked := func(configs []podconfig.Ref) sets.Set[string] {
			found := sets.New[string]()
			for _, config := range configs {
				needed := readiness.Ref{Kind: "ConfigMap", Namespace: ref.Namespace, Name: config.Name}
				if config.Secret {
					needed.Kind = "Secret"
				}
				if !provided.Has(needed) {
					found.Insert(needed.String())
				}
			}
			return found
		}
		missing, unknown := source.Lacked(ref.Namespace, spec)
		if assumed = assumed.Union(lacked(unknown)); mayCreate {
			assumed = assumed.Union(lacked(missing))
		} else if needs := sets.List(lacked(missing)); len(needs) > 0 {
			applied.waiting = append(applied.waiting, Refusal{Object: ref, Message: fmt.Sprintf("needs %s, which neither the manifests nor the cluster has", prose.List(needs))})
		}
	}
	if len(assumed) > 0 {
		applied.notes = append(applied.notes, "Taken to exist, though neither the manifests nor the source shows them: "+prose.Some(sets.List(assumed), 8)+".")
	}
	return nil
}

// newSpec returns the spec of the pods that a workload is going to start because it is new or has changed, or nil.
func newSpec(was, is *workloadPods) *corev1.PodSpec {
	template := podstate.TemplateOf(is.object)
	switch {
	case is.ref.Kind == "Pod" && len(was.active) == 0 && len(is.active) > 0:
		return &is.active[0].Spec
	case template == nil, is.ref.Kind != "Job" && is.wanted(was) == 0, equality.Semantic.DeepEqual(podstate.TemplateOf(was.object), template):
		return nil
	}
	return &template.Spec
}
