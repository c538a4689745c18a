// Package crd tells which resource a CustomResourceDefinition defines, and decodes its objects for the cache.
package crd

import (
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/minicp-dev/minicp/internal/kube"
)

// ResourceOf returns the resource that obj defines, if it is a CRD whose names have been accepted.
func ResourceOf(obj kube.Object) (kube.Resource, bool) {
	crd, ok := obj.(*apiextensions.CustomResourceDefinition)
	if !ok || crd.Status.AcceptedNames.Kind == "" {
		return kube.Resource{}, false
	}
	return kube.Resource{
		GroupVersionResource: schema.GroupVersionResource{Group: crd.Spec.Group, Version: preferredVersion(crd), Resource: crd.Spec.Names.Plural},
		Kind:                 crd.Status.AcceptedNames.Kind, Namespaced: crd.Spec.Scope == apiextensions.NamespaceScoped,
	}, true
}

// HasConversionWebhook tells whether obj is a CRD whose objects a webhook converts.
func HasConversionWebhook(obj kube.Object) bool {
	crd, ok := obj.(*apiextensions.CustomResourceDefinition)
	return ok && crd.Spec.Conversion != nil && crd.Spec.Conversion.Strategy == apiextensions.WebhookConverter
}

// preferredVersion is the stored version if that is served, as it needs no conversion.
func preferredVersion(crd *apiextensions.CustomResourceDefinition) (name string) {
	for _, version := range crd.Spec.Versions {
		if name == "" || version.Served && (version.Storage || !apiextensions.HasServedCRDVersion(crd, name)) {
			name = version.Name
		}
	}
	return name
}

// DecodeMetadata decodes only the metadata of a custom resource, as it is stored.
func DecodeMetadata(data []byte) (kube.Object, error) {
	obj := &metav1.PartialObjectMetadata{}
	err := json.Unmarshal(data, obj)
	obj.ManagedFields = nil
	return obj, err
}
