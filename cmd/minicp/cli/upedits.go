package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/configfile"
	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/internal/objectbehavior"
	"github.com/minicp-dev/minicp/kubeletsim"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

// applyEdits brings the cluster's objects in line with an edited configuration file. It returns what it did and what it left alone.
func (o *upOptions) applyEdits(ctx context.Context, config *rest.Config) (notes []string, _ error) {
	old, err := o.last.File()
	if err != nil {
		return nil, err
	}
	edited, err := o.setup.File()
	if err != nil {
		return nil, err
	}
	if o.given.Config == nil && !o.resetSetup {
		return nil, nil
	}
	typed, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	before, after := behaviorNames(old), behaviorNames(edited)
	for _, resource := range slices.Sorted(maps.Keys(before)) {
		for _, name := range sets.List(before[resource].Difference(after[resource])) {
			switch err := client.Resource(behavior.GroupVersion.WithResource(resource)).Delete(ctx, name, metav1.DeleteOptions{}); {
			case err == nil:
				notes = append(notes, fmt.Sprintf("Removed the behavior %s, which is no longer in the configuration.", name))
			case !apierrors.IsNotFound(err):
				notes = append(notes, fmt.Sprintf("Could not remove the behavior %s: %v", name, err))
			}
		}
	}
	return append(notes, editPools(ctx, typed.CoreV1().Nodes(), old.NodePools, edited.NodePools)...), nil
}

// behaviorNames returns the names of a file's behaviors, by resource.
func behaviorNames(file configfile.File) map[string]sets.Set[string] {
	pod, object := sets.New[string](), sets.New[string]()
	for _, b := range file.Behaviors {
		pod.Insert(b.Name)
	}
	for _, b := range file.ObjectBehaviors {
		object.Insert(b.Name)
	}
	return map[string]sets.Set[string]{"podbehaviors": pod, objectbehavior.Behaviors.Resource: object}
}

// editPools never removes a node, since that would delete its pods. A failure is only a note: no stored webhook may stop a start.
func editPools(ctx context.Context, nodes typedcorev1.NodeInterface, before, after []configfile.PoolEntry) (notes []string) {
	old := map[string]controlplane.NodePool{}
	for _, entry := range before {
		old[entry.Pool().Name] = entry.Pool()
	}
	for _, entry := range after {
		pool := entry.Pool()
		was := old[pool.Name]
		delete(old, pool.Name)
		if was.Name = pool.Name; equality.Semantic.DeepEqual(was, pool) {
			continue
		}
		if changed, err := kubeletsim.UpdatePool(ctx, nodes, was, pool); err != nil {
			notes = append(notes, fmt.Sprintf("Pool %s: could not update its nodes: %v", pool.Name, err))
		} else if changed > 0 {
			notes = append(notes, fmt.Sprintf("Pool %s: updated %d nodes.", pool.Name, changed))
		}
		if pool.Count < was.Count {
			notes = append(notes, fmt.Sprintf("Pool %s: its count fell from %d to %d, and the other nodes are left alone. To remove one: minicp node remove %s-%d",
				pool.Name, was.Count, pool.Count, pool.Name, was.Count-1))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(old)) {
		notes = append(notes, fmt.Sprintf("Pool %s is no longer in the configuration, and its nodes are left alone. To remove them: kubectl delete nodes -l %s=%s",
			name, kubeletsim.PoolLabel, name))
	}
	return notes
}
