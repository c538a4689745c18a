package dump

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/internal/podconfig"
	"github.com/minicp-dev/minicp/kubeletsim"
)

// placeholder is the value of each key in a Secret or ConfigMap that is made up.
const placeholder = "stand-in"

// standInForDependencies adds what pods need in order to be created and started. An object that the source shows to be
// missing there too stays missing.
func (c *cluster) standInForDependencies() {
	missing, hasAccounts := c.missingConfig(), sets.New[string]()
	for _, account := range list[*corev1.ServiceAccount](c) {
		hasAccounts.Insert(account.Namespace)
	}
	// Pods come first, as they show their classes' values.
	for _, pod := range list[*corev1.Pod](c) {
		c.standInForPod(pod)
	}
	emptied := sets.New[key]()
	for _, obj := range c.objects {
		spec, namespace := podSpec(obj), obj.GetNamespace()
		if spec == nil {
			continue
		}
		if _, isPod := obj.(*corev1.Pod); (isPod || !hasAccounts.Has(namespace)) && spec.ServiceAccountName != "default" && lacks[*corev1.ServiceAccount](c, namespace, spec.ServiceAccountName) {
			standIn(c, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: spec.ServiceAccountName}})
		}
		if name := spec.PriorityClassName; c.counts["PriorityClass"] == 0 && !strings.HasPrefix(name, "system-") && lacks[*schedulingv1.PriorityClass](c, "", name) {
			standIn(c, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
		for _, ref := range configOf(spec) {
			if k := configKey(namespace, ref); !missing.Has(k) && !belongsToServer(k) && !c.provided.Has(k) {
				c.standInForConfig(k, ref.Keys, emptied)
			}
		}
	}
	for _, obj := range c.objects {
		if name := obj.GetNamespace(); lacks[*corev1.Namespace](c, "", name) {
			if namespace := (&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}); name == metav1.NamespaceDefault || strings.HasPrefix(name, "kube-") {
				add(c, namespace)
			} else {
				standIn(c, namespace)
			}
		}
	}
	// Admission needs these before the controller that creates them has run.
	for _, namespace := range list[*corev1.Namespace](c) {
		if namespace.DeletionTimestamp == nil && lacks[*corev1.ServiceAccount](c, namespace.Name, "default") {
			add(c, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "default"}})
		}
	}
}

// standInForPod adds the node and the classes that a pod names.
func (c *cluster) standInForPod(pod *corev1.Pod) {
	spec := &pod.Spec
	if name := spec.PriorityClassName; !strings.HasPrefix(name, "system-") && lacks[*schedulingv1.PriorityClass](c, "", name) {
		standIn(c, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: ptr.Deref(spec.Priority, 0), PreemptionPolicy: spec.PreemptionPolicy})
	}
	if name := ptr.Deref(spec.RuntimeClassName, ""); lacks[*nodev1.RuntimeClass](c, "", name) {
		if class := standIn(c, &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Handler: placeholder}); spec.Overhead != nil {
			class.Overhead = &nodev1.Overhead{PodFixed: spec.Overhead}
		}
	}
	if lacks[*corev1.Node](c, "", spec.NodeName) {
		node := kubeletsim.NodePool{Name: placeholder}.Node(0)
		node.Name, node.Labels[corev1.LabelHostname] = spec.NodeName, spec.NodeName
		// Among real nodes, its capacity must not count.
		if node.Spec.Unschedulable = c.counts["Node"] > 0; node.Spec.Unschedulable {
			delete(node.Labels, corev1.LabelTopologyZone)
		}
		standIn(c, node)
	}
}

func configOf(spec *corev1.PodSpec) (refs []podconfig.Ref) {
	for i := range spec.Volumes {
		refs = append(refs, podconfig.OfVolume(&spec.Volumes[i])...)
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			refs = append(refs, podconfig.OfEnvironment(&containers[i])...)
		}
	}
	return refs
}

func configKey(namespace string, ref podconfig.Ref) key {
	if ref.Secret {
		return key{secretKind, namespace, ref.Name}
	}
	return key{configMapKind, namespace, ref.Name}
}

// missingConfig returns the absent Secrets and ConfigMaps that pods wait for. The source must either say that they are
// not found, or have others of their kind.
func (c *cluster) missingConfig() sets.Set[key] {
	missing := sets.New[key]()
	for _, pod := range list[*corev1.Pod](c) {
		if pod.Spec.NodeName == "" || pod.Status.Phase != corev1.PodPending {
			continue
		}
		for _, ref := range configOf(&pod.Spec) {
			k := configKey(pod.Namespace, ref)
			named := slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(status corev1.ContainerStatus) bool {
				return status.State.Waiting != nil && strings.Contains(status.State.Waiting.Message, strconv.Quote(ref.Name)+" not found")
			})
			if c.byKey[k] == nil && (named || c.counts[k.kind.Kind] > 0) {
				missing.Insert(k)
			}
		}
	}
	return missing
}

// standInForConfig gives keys to a Secret or ConfigMap that is absent, or that has come without its values.
func (c *cluster) standInForConfig(k key, keys []string, emptied sets.Set[key]) {
	if meta := (metav1.ObjectMeta{Namespace: k.namespace, Name: k.name}); c.byKey[k] == nil && k.kind == secretKind {
		standIn(c, &corev1.Secret{ObjectMeta: meta})
	} else if c.byKey[k] == nil {
		standIn(c, &corev1.ConfigMap{ObjectMeta: meta})
	}
	for _, name := range keys {
		switch obj := c.byKey[k].(type) {
		case *corev1.Secret:
			if len(obj.Data) == 0 || emptied.Has(k) {
				emptied.Insert(k)
				fill.Key(&obj.Data, name, []byte(placeholder))
			}
		case *corev1.ConfigMap:
			if len(obj.Data)+len(obj.BinaryData) == 0 || emptied.Has(k) {
				emptied.Insert(k)
				fill.Key(&obj.Data, name, placeholder)
			}
		}
	}
}
