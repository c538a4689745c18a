package admit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	resourcev1 "k8s.io/api/resource/v1"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/auth"
	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/inmemory"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/podrefs"
)

// nodeRestriction limits what a kubelet may write to its own Node and to the pods that are bound to it.
// It trusts the built-in kubelets, which also register the labels and taints of node pools.
func nodeRestriction(c Cluster) plugin {
	pods := informer.CacheOf[*corev1.Pod](c.Informers.Core().V1().Pods())
	nodes := informer.CacheOf[*corev1.Node](c.Informers.Core().V1().Nodes())
	return plugin{mutate: func(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
		node, isNode := auth.NodeName(a.GetUserInfo())
		if !isNode {
			return nil
		}
		if _, builtIn := inmemory.UserFrom(ctx); builtIn {
			return nil
		}
		if err := (kubeletWrite{a, c, pods, nodes, node}).check(ctx); apierrors.IsNotFound(err) {
			return err
		} else if err != nil {
			return admission.NewForbidden(a, err)
		}
		return nil
	}}
}

// kubeletWrite is a write by the kubelet of node.
type kubeletWrite struct {
	admission.Attributes
	cluster Cluster
	pods    informer.Cache[*corev1.Pod]
	nodes   informer.Cache[*corev1.Node]
	node    string
}

func (w kubeletWrite) check(ctx context.Context) error {
	if w.node == "" {
		return fmt.Errorf("could not determine node from user %q", w.GetUserInfo().GetName())
	}
	switch w.GetResource().GroupResource().String() {
	case "pods":
		return w.checkPod()
	case "nodes":
		return w.checkNode()
	case "persistentvolumeclaims":
		return w.checkClaim()
	case "serviceaccounts":
		if request, isToken := w.GetObject().(*authenticationv1.TokenRequest); isToken {
			return w.checkToken(ctx, &request.Spec)
		}
	case "leases.coordination.k8s.io":
		if w.GetNamespace() != corev1.NamespaceNodeLease {
			return fmt.Errorf("can only access leases in the %q system namespace", corev1.NamespaceNodeLease)
		}
		return w.checkName("node lease")
	case "csinodes.storage.k8s.io":
		return w.checkName("CSINode")
	case "resourceslices.resource.k8s.io":
		slice, verb := w.GetObject(), "create"
		if w.GetOperation() == admission.Delete {
			slice, verb = w.GetOldObject(), "delete"
		}
		if ptr.Deref(slice.(*resourcev1.ResourceSlice).Spec.NodeName, "") != w.node {
			return fmt.Errorf("can only %s ResourceSlice with the same NodeName as the requesting node", verb)
		}
	case "certificatesigningrequests.certificates.k8s.io":
		return w.checkSigningRequest()
	case "podcertificaterequests.certificates.k8s.io":
		return w.checkPodCertificate()
	}
	return nil
}

func (w kubeletWrite) checkName(noun string) error {
	if w.GetName() != w.node {
		return fmt.Errorf("can only access %s with the same name as the requesting node", noun)
	}
	return nil
}

func (w kubeletWrite) checkNode() error {
	if w.GetName() != w.node {
		return fmt.Errorf("node %q is not allowed to modify node %q", w.node, w.GetName())
	}
	node, isWrite := w.GetObject().(*corev1.Node)
	if !isWrite {
		return nil
	}
	old, isUpdate := w.GetOldObject().(*corev1.Node)
	if !isUpdate {
		if node.Spec.ConfigSource != nil {
			return fmt.Errorf("node %q is not allowed to create pods with a non-nil configSource", w.node)
		}
		if labels := forbiddenNodeLabels(node.Labels, nil); labels != "" {
			return fmt.Errorf("node %q is not allowed to set the following labels: %s", w.node, labels)
		}
		return nil
	}
	switch labels := forbiddenNodeLabels(node.Labels, old.Labels); {
	case node.Spec.ConfigSource != nil:
		return fmt.Errorf("node %q is not allowed to update configSource to a new non-nil configSource", w.node)
	case check.Differ(node.Spec.Taints, old.Spec.Taints):
		return fmt.Errorf("node %q is not allowed to modify taints", w.node)
	case check.Differ(node.OwnerReferences, old.OwnerReferences):
		return fmt.Errorf("node %q is not allowed to modify ownerReferences", w.node)
	case labels != "":
		return fmt.Errorf("is not allowed to modify labels: %s", labels)
	}
	return nil
}

// forbiddenNodeLabels lists the changed labels that are in Kubernetes' domains and are not the kubelet's own.
func forbiddenNodeLabels(labels, old map[string]string) string {
	kubeletLabels := []string{
		corev1.LabelHostname, corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion,
		corev1.LabelInstanceType, corev1.LabelInstanceTypeStable, corev1.LabelOSStable, corev1.LabelArchStable, "beta.kubernetes.io/os", "beta.kubernetes.io/arch",
	}
	forbidden := sets.KeySet(labels).Union(sets.KeySet(old))
	for key := range forbidden {
		domain, _, prefixed := strings.Cut("."+key, "/")
		under := func(parent string) bool { return prefixed && strings.HasSuffix(domain, "."+parent) }
		value, isSet := labels[key]
		oldValue, wasSet := old[key]
		if value == oldValue && isSet == wasSet || !under("kubernetes.io") && !under("k8s.io") ||
			under(corev1.LabelNamespaceSuffixKubelet) || under(corev1.LabelNamespaceSuffixNode) || slices.Contains(kubeletLabels, key) {
			forbidden.Delete(key)
		}
	}
	return strings.Join(sets.List(forbidden), ", ")
}

func (w kubeletWrite) checkPod() error {
	existing := w.pods.Get(w.GetNamespace(), w.GetName())
	pod, _ := w.GetObject().(*corev1.Pod)
	var notOwn error
	switch operation, subresource := w.GetOperation(), w.GetSubresource(); {
	case operation == admission.Create && subresource == "":
		return w.checkMirrorPod(pod)
	case operation == admission.Update && subresource == "status":
		return w.checkPodStatus(pod, w.GetOldObject().(*corev1.Pod))
	case operation == admission.Delete:
		notOwn = fmt.Errorf("node %q can only delete pods with spec.nodeName set to itself", w.node)
	case subresource == "eviction":
		notOwn = fmt.Errorf("node %s can only evict pods with spec.nodeName set to itself", w.node)
	case subresource == "":
		return fmt.Errorf("unexpected operation %q, node %q can only create and delete mirror pods", operation, w.node)
	default:
		return fmt.Errorf("unexpected pod subresource %q, only 'status' and 'eviction' are allowed", subresource)
	}
	if existing == nil {
		return apierrors.NewNotFound(corev1.Resource("pod"), w.GetName())
	}
	if existing.Spec.NodeName != w.node {
		return notOwn
	}
	return nil
}

func (w kubeletWrite) checkPodStatus(pod, old *corev1.Pod) error {
	switch {
	case old.Spec.NodeName != w.node:
		return fmt.Errorf("node %q can only update pod status for pods with spec.nodeName set to itself", w.node)
	case !maps.Equal(pod.Labels, old.Labels):
		return fmt.Errorf("node %q cannot update labels through pod status", w.node)
	case check.Differ(pod.Status.ResourceClaimStatuses, old.Status.ResourceClaimStatuses):
		return fmt.Errorf("node %q cannot update resource claim statues", w.node) // Kubernetes' spelling
	case check.Differ(pod.Status.ExtendedResourceClaimStatus, old.Status.ExtendedResourceClaimStatus):
		return fmt.Errorf("node %q cannot update extended resource claim status", w.node)
	}
	return nil
}

func (w kubeletWrite) checkMirrorPod(pod *corev1.Pod) error {
	const only = "node %q can only create pods with "
	switch owners := pod.OwnerReferences; {
	case !isMirror(pod):
		return fmt.Errorf("pod does not have %q annotation, node %q can only create mirror pods", corev1.MirrorPodAnnotationKey, w.node)
	case pod.Spec.NodeName != w.node:
		return fmt.Errorf(only+"spec.nodeName set to itself", w.node)
	case len(owners) > 1:
		return fmt.Errorf(only+"a single owner reference set to itself", w.node)
	case len(owners) == 0 || owners[0].APIVersion != "v1" || owners[0].Kind != "Node" || owners[0].Name != w.node:
		return fmt.Errorf(only+"an owner reference set to itself", w.node)
	case !ptr.Deref(owners[0].Controller, false):
		return fmt.Errorf(only+"a controller owner reference set to itself", w.node)
	case ptr.Deref(owners[0].BlockOwnerDeletion, false):
		return fmt.Errorf("node %q must not set blockOwnerDeletion on an owner reference", w.node)
	}
	node := w.nodes.Get("", w.node)
	if node == nil {
		return apierrors.NewNotFound(corev1.Resource("node"), w.node)
	}
	if uid := pod.OwnerReferences[0].UID; uid != node.UID {
		return fmt.Errorf("node %s UID mismatch: expected %s got %s", w.node, uid, node.UID)
	}
	if kind := referencedKind(pod); kind != "" {
		return fmt.Errorf("node %q can not create pods that reference %s", w.node, kind)
	}
	return nil
}

// referencedKind names a kind of API object that the pod refers to, or is empty if there is none.
func referencedKind(pod *corev1.Pod) string {
	spec := &pod.Spec
	switch {
	case spec.ServiceAccountName != "":
		return "serviceaccounts"
	case len(podrefs.Secrets(spec)) > 0:
		return "secrets"
	case len(podrefs.ConfigMaps(spec)) > 0:
		return "configmaps"
	case len(spec.ResourceClaims) > 0:
		return "resourceclaims"
	}
	for _, v := range spec.Volumes {
		switch {
		case v.PersistentVolumeClaim != nil:
			return "persistentvolumeclaims"
		case v.Ephemeral != nil:
			return "persistentvolumeclaims (via ephemeral volumes)"
		case v.CSI != nil:
			return "csidrivers (via CSI volumes)"
		case v.Glusterfs != nil:
			return "endpoints (via glusterFS volumes)"
		}
	}
	for _, source := range podrefs.Projections(spec) {
		switch {
		case source.ServiceAccountToken != nil:
			return "serviceaccounts (via projected volumes)"
		case source.ClusterTrustBundle != nil:
			return "clustertrustbundles"
		case source.PodCertificate != nil:
			return "podcertificates"
		}
	}
	return ""
}

// checkClaim allows only the status changes of a volume expansion.
func (w kubeletWrite) checkClaim() error {
	if w.GetSubresource() != "status" {
		return errors.New("may only update PVC status")
	}
	fixed := func(obj runtime.Object) *corev1.PersistentVolumeClaim {
		claim := obj.(*corev1.PersistentVolumeClaim).DeepCopy()
		claim.TypeMeta, claim.ResourceVersion, claim.ManagedFields = metav1.TypeMeta{}, "", nil
		status := &claim.Status
		status.Capacity, status.Conditions, status.AllocatedResources, status.AllocatedResourceStatuses = nil, nil, nil, nil
		return claim
	}
	if old, claim := fixed(w.GetOldObject()), fixed(w.GetObject()); check.Differ(old, claim) {
		return fmt.Errorf("node %q is not allowed to update fields other than status.quantity and status.conditions: %s", w.node, diff.Diff(old, claim))
	}
	return nil
}
