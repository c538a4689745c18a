package auth

import (
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/informers"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/podrefs"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// NodeName returns the node that a user is the kubelet of.
func NodeName(who user.Info) (name string, isNode bool) {
	if who == nil {
		return "", false
	}
	name, isNode = strings.CutPrefix(who.GetName(), "system:node:")
	return name, isNode && slices.Contains(who.GetGroups(), user.NodesGroup)
}

// nodeAuthorizer is Kubernetes' Node authorizer: a kubelet may read what its pods use, and write its own
// objects. It keeps no graph but scans the caches, since built-in kubelets skip authorization.
type nodeAuthorizer struct {
	informers informers.SharedInformerFactory
}

// nodeRules are what every kubelet may do, whatever runs on its node.
var nodeRules = []rbacv1.PolicyRule{
	{Verbs: []string{"create"}, APIGroups: []string{"authentication.k8s.io"}, Resources: []string{"tokenreviews"}},
	{Verbs: []string{"create"}, APIGroups: []string{"authorization.k8s.io"}, Resources: []string{"subjectaccessreviews", "localsubjectaccessreviews"}},
	{Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"endpoints"}},
	{Verbs: []string{"get", "list", "watch"}, APIGroups: []string{""}, Resources: []string{"services"}},
	{Verbs: []string{"create", "update", "patch"}, APIGroups: []string{"", "events.k8s.io"}, Resources: []string{"events"}},
	{Verbs: []string{"create", "get", "list", "watch"}, APIGroups: []string{"certificates.k8s.io"}, Resources: []string{"certificatesigningrequests"}},
	{Verbs: []string{"get", "list", "watch"}, APIGroups: []string{"certificates.k8s.io"}, Resources: []string{"clustertrustbundles"}},
	{Verbs: []string{"get", "list", "watch"}, APIGroups: []string{"storage.k8s.io"}, Resources: []string{"csidrivers"}},
	{Verbs: []string{"get", "list", "watch"}, APIGroups: []string{"node.k8s.io"}, Resources: []string{"runtimeclasses"}},
}

// nodeRequest is a request from a kubelet. Its methods return whether it is allowed, and if not, why.
type nodeRequest struct {
	nodeAuthorizer
	authorizer.Attributes
	node string
}

func (n nodeAuthorizer) authorize(request authorizer.Attributes) (allowed bool, reason string) {
	node, isNode := NodeName(request.GetUser())
	switch {
	case !isNode || !request.IsResourceRequest():
		return false, ""
	case node == "":
		return false, fmt.Sprintf("unknown node for user %q", request.GetUser().GetName())
	}
	r := nodeRequest{n, request, node}
	if r.GetResource() == "podcertificaterequests" && !features.Enabled(features.PodCertificateRequest) {
		return false, ""
	}
	switch r.resource() {
	case "secrets", "configmaps":
		return r.readNamespaced()
	case "persistentvolumeclaims":
		if r.GetSubresource() == "status" {
			return r.relatedIf(r.verbIs("update", "patch"), "can only get/update/patch this type")
		}
		return r.get()
	case "persistentvolumes", "resourceclaims.resource.k8s.io", "volumeattachments.storage.k8s.io":
		return r.get()
	case "serviceaccounts":
		if r.verbIs("get") && r.GetSubresource() == "" {
			return r.get()
		}
		return r.relatedIf(r.verbIs("create") && r.GetSubresource() == "token", "can only create tokens for individual service accounts")
	case "leases.coordination.k8s.io":
		if r.GetNamespace() != corev1.NamespaceNodeLease {
			return false, `can only access leases in the "kube-node-lease" system namespace`
		}
		return r.namedAfterNode("node lease")
	case "csinodes.storage.k8s.io":
		return r.namedAfterNode("CSINode")
	case "resourceslices.resource.k8s.io":
		return r.createdByNode("list", "watch", "deletecollection")
	case "podcertificaterequests.certificates.k8s.io":
		return r.createdByNode("list", "watch")
	case "nodes":
		return r.nodes()
	case "pods":
		return r.pods()
	}
	return slices.ContainsFunc(nodeRules, func(rule rbacv1.PolicyRule) bool { return ruleAllows(rule, request) }), ""
}

func (r nodeRequest) resource() string {
	return schema.GroupResource{Group: r.GetAPIGroup(), Resource: r.GetResource()}.String()
}

func (r nodeRequest) verbIs(verbs ...string) bool { return slices.Contains(verbs, r.GetVerb()) }

func (r nodeRequest) selectsNode() bool {
	requirements, _ := r.GetFieldSelector()
	return slices.ContainsFunc(requirements, func(q fields.Requirement) bool {
		return q.Field == "spec.nodeName" && q.Operator == selection.Equals && q.Value == r.node
	})
}

// relatedIf allows a request for an object that is related to the node, provided that precondition holds.
func (r nodeRequest) relatedIf(precondition bool, otherwise string) (bool, string) {
	switch {
	case !precondition:
		return false, otherwise
	case r.GetName() == "":
		return false, "No Object name found"
	}
	return r.related(), fmt.Sprintf("no relationship found between node '%s' and this object", r.node)
}

func (r nodeRequest) get() (bool, string) {
	if !r.verbIs("get") {
		return false, "can only get individual resources of this type"
	}
	return r.relatedIf(r.GetSubresource() == "", "cannot get subresource")
}

func (r nodeRequest) readNamespaced() (bool, string) {
	if !r.verbIs("get", "list", "watch") {
		return false, "can only read resources of this type"
	}
	return r.relatedIf(r.GetNamespace() != "", "can only read namespaced object of this type")
}

// A create request has no name yet, so the methods below leave it to NodeRestriction to check one.

func (r nodeRequest) namedAfterNode(noun string) (bool, string) {
	if !r.verbIs("get", "create", "update", "patch", "delete") {
		return false, "can only get, create, update, patch, or delete a " + noun
	}
	return r.verbIs("create") || r.GetName() == r.node, "can only access " + noun + " with the same name as the requesting node"
}

func (r nodeRequest) createdByNode(collectionVerbs ...string) (bool, string) {
	switch {
	case r.GetSubresource() != "":
		return false, "cannot authorize subresources of " + r.GetResource()
	case r.verbIs("create"):
		return true, ""
	case r.verbIs(collectionVerbs...):
		return r.selectsNode(), fmt.Sprintf("can only %s %s with nodeName field selector", strings.Join(collectionVerbs, "/"), r.GetResource())
	}
	return r.relatedIf(r.verbIs("get") || r.GetResource() == "resourceslices" && r.verbIs("update", "patch", "delete"), "")
}

func (r nodeRequest) nodes() (bool, string) {
	switch subresource := r.GetSubresource(); {
	case subresource != "":
		return subresource == "status" && r.verbIs("update", "patch"), ""
	case !r.verbIs("get", "list", "watch"):
		return r.verbIs("create", "update", "patch"), ""
	case r.GetName() == "":
		return false, fmt.Sprintf("node '%s' cannot read all nodes, only its own Node object", r.node)
	}
	return r.GetName() == r.node, fmt.Sprintf("node '%s' cannot read '%s', only its own Node object", r.node, r.GetName())
}

func (r nodeRequest) pods() (bool, string) {
	switch subresource := r.GetSubresource(); {
	case subresource != "":
		return subresource == "status" && r.verbIs("update", "patch") || subresource == "eviction" && r.verbIs("create"), ""
	case !r.verbIs("get", "list", "watch"):
		return r.verbIs("create", "delete"), ""
	case !r.verbIs("get") && r.selectsNode():
		return true, ""
	}
	return r.relatedIf(r.GetName() != "", "can only list/watch pods with spec.nodeName field selector")
}

// related tells whether the requested object is on the node, or is used by a pod that is.
func (r nodeRequest) related() bool {
	if r.GetAPIGroup() == resourcev1.GroupName && !features.Enabled(features.DynamicResourceAllocation) {
		return false
	}
	namespace, name, all := r.GetNamespace(), r.GetName(), r.informers
	volumes := informer.CacheOf[*corev1.PersistentVolume](all.Core().V1().PersistentVolumes())
	usedVolume := func(volume *corev1.PersistentVolume) bool {
		return volume != nil && volume.Spec.ClaimRef != nil && r.podUses(volume.Spec.ClaimRef.Namespace, volume.Spec.ClaimRef.Name, podstate.ClaimNames)
	}
	switch r.GetResource() {
	case "pods":
		pod := informer.CacheOf[*corev1.Pod](all.Core().V1().Pods()).Get(namespace, name)
		return pod != nil && pod.Spec.NodeName == r.node
	case "secrets":
		return r.podUses(namespace, name, func(pod *corev1.Pod) []string { return podrefs.Secrets(&pod.Spec) }) ||
			slices.ContainsFunc(volumes.List(), func(volume *corev1.PersistentVolume) bool {
				return mountsWithSecret(volume, corev1.SecretReference{Namespace: namespace, Name: name}) && usedVolume(volume)
			})
	case "configmaps":
		return r.podUses(namespace, name, func(pod *corev1.Pod) []string { return podrefs.ConfigMaps(&pod.Spec) })
	case "serviceaccounts":
		return r.podUses(namespace, name, func(pod *corev1.Pod) []string { return []string{pod.Spec.ServiceAccountName} })
	case "persistentvolumeclaims":
		return r.podUses(namespace, name, podstate.ClaimNames)
	case "resourceclaims":
		return r.podUses(namespace, name, podrefs.ResourceClaims)
	case "persistentvolumes":
		return usedVolume(volumes.Get("", name))
	case "volumeattachments":
		attachment := informer.CacheOf[*storagev1.VolumeAttachment](all.Storage().V1().VolumeAttachments()).Get("", name)
		return attachment != nil && attachment.Spec.NodeName == r.node
	case "resourceslices":
		slice := informer.CacheOf[*resourcev1.ResourceSlice](all.Resource().V1().ResourceSlices()).Get("", name)
		return slice != nil && ptr.Deref(slice.Spec.NodeName, "") == r.node
	case "podcertificaterequests":
		request := informer.CacheOf[*certificatesv1.PodCertificateRequest](all.Certificates().V1().PodCertificateRequests()).Get(namespace, name)
		return request != nil && string(request.Spec.NodeName) == r.node
	}
	return false
}

// podUses ignores mirror pods, because a kubelet could create one to gain access.
func (r nodeRequest) podUses(namespace, name string, references func(*corev1.Pod) []string) bool {
	return slices.ContainsFunc(informer.CacheOf[*corev1.Pod](r.informers.Core().V1().Pods()).InNamespace(namespace), func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == r.node && !metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) && slices.Contains(references(pod), name)
	})
}

// mountsWithSecret tells whether a kubelet, as opposed to a CSI controller, needs the Secret for the volume.
func mountsWithSecret(volume *corev1.PersistentVolume, secret corev1.SecretReference) bool {
	var refs []*corev1.SecretReference
	switch source := &volume.Spec; {
	case source.CSI != nil:
		refs = append(refs, source.CSI.NodeStageSecretRef, source.CSI.NodePublishSecretRef, source.CSI.NodeExpandSecretRef)
	case source.ISCSI != nil:
		refs = append(refs, source.ISCSI.SecretRef)
	case source.FlexVolume != nil:
		refs = append(refs, source.FlexVolume.SecretRef)
	}
	return slices.ContainsFunc(refs, func(ref *corev1.SecretReference) bool { return ptr.Equal(ref, &secret) })
}
