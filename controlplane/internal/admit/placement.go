package admit

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/component-helpers/nodedeclaredfeatures"

	// This file has the plugins that look at the node that a pod is bound to.

	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/podresources"
)

// This file has the plugins that look at the node that a pod is bound to.

// podTopologyLabels copies the node's zone and region to a pod when it is bound, or created with a nodeName.
func podTopologyLabels(c Cluster) plugin {
	nodes := informer.CacheOf[*corev1.Node](c.Informers.Core().V1().Nodes())
	copyLabels := func(to *metav1.ObjectMeta, nodeName string) error {
		if nodeName == "" {
			return nil
		}
		if node := nodes.Get("", nodeName); node != nil {
			for _, key := range [...]string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion} {
				if value, set := node.Labels[key]; set {
					metav1.SetMetaDataLabel(to, key, value)
				}
			}
		}
		return nil
	}
	return plugin{mutate: sequence(
		onCreate(func(w write[corev1.Pod]) error { return copyLabels(&w.obj.ObjectMeta, w.obj.Spec.NodeName) }),
		on(func(w write[corev1.Binding]) error {
			if w.obj.Target.Kind != "Node" {
				return nil
			}
			return copyLabels(&w.obj.ObjectMeta, w.obj.Target.Name)
		}, "binding"),
	)}
}

// nodeDeclaredFeatures rejects an update of a bound pod that needs a feature which its node does not declare.
func nodeDeclaredFeatures(c Cluster) plugin {
	nodes := informer.CacheOf[*corev1.Node](c.Informers.Core().V1().Nodes())
	return plugin{validate: on(func(w write[corev1.Pod]) error {
		if w.old == nil || w.obj.Spec.NodeName == "" || w.obj.Generation == w.old.Generation {
			return nil
		}
		framework := nodedeclaredfeatures.DefaultFramework
		required, err := framework.InferForPodUpdate(&nodedeclaredfeatures.PodInfo{Spec: &w.old.Spec, Status: &w.old.Status},
			&nodedeclaredfeatures.PodInfo{Spec: &w.obj.Spec, Status: &w.obj.Status}, c.Version.BinaryVersion())
		if err != nil || required.IsEmpty() {
			return err
		}
		node := nodes.Get("", w.obj.Spec.NodeName)
		if node == nil {
			return fmt.Errorf("node %q not found", w.obj.Spec.NodeName)
		}
		match, err := framework.MatchNode(required, node)
		if err != nil || match.IsMatch {
			return err
		}
		return fmt.Errorf("pod update requires features %s which are not available on node %q", strings.Join(match.UnsatisfiedRequirements, ", "), node.Name)
	}, "", "resize")}
}

// podResize rejects a resize that the pod's node could never grant.
func podResize(c Cluster) plugin {
	nodes := informer.CacheOf[*corev1.Node](c.Informers.Core().V1().Nodes())
	return plugin{validate: on(func(w write[corev1.Pod]) error {
		if w.obj.Spec.NodeName == "" || w.obj.Generation == w.old.Generation {
			return nil
		}
		node := nodes.Get("", w.obj.Spec.NodeName)
		if node == nil {
			return fmt.Errorf("node %q not found", w.obj.Spec.NodeName)
		}
		if os := node.Labels[corev1.LabelOSStable]; os != "" && os != "linux" {
			return forbiddenWithCause(w, "UnsupportedPlatform", fmt.Errorf("pod resize is only supported on linux nodes, node %q is %q", node.Name, os))
		}
		var problems []string
		requests := podresources.DesiredRequests(w.obj)
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			if requested, allocatable := requests[name], node.Status.Allocatable[name]; requested.Cmp(allocatable) > 0 {
				problems = append(problems, fmt.Sprintf("%s, requested: %d, allocatable: %d", name, podresources.Amount(name, requested), podresources.Amount(name, allocatable)))
			}
		}
		if len(problems) > 0 {
			return forbiddenWithCause(w, "NodeCapacity", fmt.Errorf("node didn't have enough allocatable resources: %s", strings.Join(problems, "; ")))
		}
		return nil
	}, "resize")}
}

func forbiddenWithCause(a admission.Attributes, cause metav1.CauseType, err error) error {
	forbidden := apierrors.NewForbidden(a.GetResource().GroupResource(), a.GetName(), err)
	forbidden.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: cause}}
	return forbidden
}
