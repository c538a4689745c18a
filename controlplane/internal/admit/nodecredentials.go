package admit

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/podrefs"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// This file has NodeRestriction's checks of the tokens and certificates that a kubelet requests.

func (w kubeletWrite) checkToken(ctx context.Context, spec *authenticationv1.TokenRequestSpec) error {
	ref := spec.BoundObjectRef
	if ref == nil || ref.APIVersion != "v1" || ref.Kind != "Pod" || ref.Name == "" {
		return errors.New("node requested token not bound to a pod")
	}
	if ref.UID == "" {
		return errors.New("node requested token with a pod binding without a uid")
	}
	switch pod := w.pods.Get(w.GetNamespace(), ref.Name); {
	case pod == nil:
		return apierrors.NewNotFound(corev1.Resource("pod"), ref.Name)
	case pod.UID != ref.UID:
		return fmt.Errorf("the UID in the bound object reference (%s) does not match the UID in record. The object might have been deleted and then recreated", ref.UID)
	case pod.Spec.NodeName != w.node:
		return errors.New("node requested token bound to a pod scheduled on a different node")
	case !features.Enabled(features.ServiceAccountNodeAudienceRestriction):
		return nil
	case len(spec.Audiences) > 1:
		return errors.New("node may only request 0 or 1 audiences")
	case len(spec.Audiences) == 0:
		return w.checkAudience(ctx, pod, "")
	default:
		return w.checkAudience(ctx, pod, spec.Audiences[0])
	}
}

// checkAudience allows the audiences that the pod's volumes need, and those that RBAC grants.
func (w kubeletWrite) checkAudience(ctx context.Context, pod *corev1.Pod, audience string) error {
	for _, source := range podrefs.Projections(&pod.Spec) {
		if source.ServiceAccountToken != nil && source.ServiceAccountToken.Audience == audience {
			return nil
		}
	}
	drivers := informer.CacheOf[*storagev1.CSIDriver](w.cluster.Informers.Storage().V1().CSIDrivers())
	names, err := w.csiDrivers(pod)
	if err != nil {
		return fmt.Errorf("error validating audience %q: %s", audience, err.Error())
	}
	for _, name := range names {
		if driver := drivers.Get("", name); driver != nil &&
			slices.ContainsFunc(driver.Spec.TokenRequests, func(r storagev1.TokenRequest) bool { return r.Audience == audience }) {
			return nil
		}
	}
	if w.cluster.allowed(ctx, authorizer.AttributesRecord{
		User: w.GetUserInfo(), Verb: "request-serviceaccounts-token-audience", APIVersion: "v1", Resource: audience, Namespace: w.GetNamespace(), Name: w.GetName(),
	}) {
		return nil
	}
	return fmt.Errorf("audience %q not found in pod spec volume, %s is not authorized to request tokens for this audience", audience, w.GetUserInfo().GetName())
}

func (w kubeletWrite) csiDrivers(pod *corev1.Pod) (names []string, _ error) {
	for _, v := range pod.Spec.Volumes {
		if v.CSI != nil {
			names = append(names, v.CSI.Driver)
		}
	}
	core := w.cluster.Informers.Core().V1()
	for _, name := range podstate.ClaimNames(pod) {
		claim, err := core.PersistentVolumeClaims().Lister().PersistentVolumeClaims(pod.Namespace).Get(name)
		if err != nil {
			return nil, err
		}
		volume, err := core.PersistentVolumes().Lister().Get(claim.Spec.VolumeName)
		if err != nil {
			return nil, err
		}
		if volume.Spec.CSI != nil {
			names = append(names, volume.Spec.CSI.Driver)
		}
	}
	return names, nil
}

func (w kubeletWrite) checkSigningRequest() error {
	csr, _ := w.GetObject().(*signingRequest)
	if w.GetOperation() != admission.Create || features.Enabled(features.AllowInsecureKubeletCertificateSigningRequests) ||
		csr.Spec.SignerName != certificatesv1.KubeletServingSignerName && csr.Spec.SignerName != certificatesv1.KubeAPIServerClientKubeletSignerName {
		return nil
	}
	block, _ := pem.Decode(csr.Spec.Request)
	if block == nil {
		return errors.New("unable to parse csr: it is not PEM")
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return fmt.Errorf("unable to parse csr: %w", err)
	}
	if name := w.GetUserInfo().GetName(); request.Subject.CommonName != name {
		return fmt.Errorf("can only create a node CSR with CN=%s", name)
	}
	return nil
}

func (w kubeletWrite) checkPodCertificate() error {
	if w.GetOperation() != admission.Create || w.GetSubresource() != "" {
		return fmt.Errorf("unexpected operation %s", w.GetOperation())
	}
	spec := &w.GetObject().(*certificatesv1.PodCertificateRequest).Spec
	node, pod := w.nodes.Get("", w.node), w.pods.Get(w.GetNamespace(), spec.PodName)
	account := informer.CacheOf[*corev1.ServiceAccount](w.cluster.Informers.Core().V1().ServiceAccounts()).Get(w.GetNamespace(), spec.ServiceAccountName)
	switch {
	case string(spec.NodeName) != w.node:
		return fmt.Errorf("PodCertificateRequest.Spec.NodeName=%q, which is not the requesting node %q", spec.NodeName, w.node)
	case node == nil || node.UID != spec.NodeUID:
		return fmt.Errorf("there is no node %q with UID %q", w.node, spec.NodeUID)
	case pod == nil || pod.UID != spec.PodUID || pod.Spec.NodeName != w.node || isMirror(pod):
		return fmt.Errorf("node %q runs no pod %q with UID %q, other than a mirror pod", w.node, spec.PodName, spec.PodUID)
	case account == nil || account.UID != spec.ServiceAccountUID || pod.Spec.ServiceAccountName != account.Name:
		return fmt.Errorf("pod %q does not run as service account %q with UID %q", pod.Name, spec.ServiceAccountName, spec.ServiceAccountUID)
	}
	return nil
}
