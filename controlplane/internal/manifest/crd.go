package manifest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
)

const (
	crdPollInterval = 250 * time.Millisecond
	crdTimeout      = time.Minute
)

// awaitCRD returns once a CRD is served, or its status says that it will not be. The server's own wait
// is bounded by the request's time, which a large CRD on a busy machine can outlast.
func awaitCRD(ctx context.Context, apis discovery.DiscoveryInterface, client dynamic.Interface, crd Object) error {
	err := wait.PollUntilContextTimeout(ctx, crdPollInterval, crdTimeout, true, func(ctx context.Context) (bool, error) {
		if served, err := inDiscovery(apis, crd); served || err != nil {
			return served, err
		}
		live, err := client.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")).Get(ctx, crd.GetName(), metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		return neverServed(live)
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("%s is not served after %s: look at its status.conditions, and for a webhook or policy that rejects updates of them", crd.GetName(), crdTimeout)
	}
	return err
}

func inDiscovery(apis discovery.DiscoveryInterface, crd Object) (bool, error) {
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	plural, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "plural")
	field, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
	versions, _ := field.([]any)
	for _, item := range versions {
		version, _ := item.(map[string]any)
		if version["served"] != true {
			continue
		}
		list, err := apis.ServerResourcesForGroupVersion(fmt.Sprint(group, "/", version["name"]))
		if apierrors.IsNotFound(err) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		if !slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == plural }) {
			// A built-in group version hides a CRD's, which is then never listed.
			return scheme.Scheme.IsVersionRegistered(schema.GroupVersion{Group: group, Version: fmt.Sprint(version["name"])}), nil
		}
	}
	return true, nil
}

func neverServed(live *unstructured.Unstructured) (bool, error) {
	var crd apiextensionsv1.CustomResourceDefinition
	status, _ := live.Object["status"].(map[string]any)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(status, &crd.Status); err != nil {
		return false, err
	}
	established := apihelpers.FindCRDCondition(&crd, apiextensionsv1.Established)
	return live.GetDeletionTimestamp() != nil || apihelpers.IsCRDConditionFalse(&crd, apiextensionsv1.NamesAccepted) ||
		established != nil && established.Reason == "InvalidCABundle", nil
}
