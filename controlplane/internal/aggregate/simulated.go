package aggregate

import (
	"errors"
	"fmt"
	"net/http"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration"

	"github.com/minicp-dev/minicp/controlplane/internal/route"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// An APIService behind the simulated pods of a lenient cluster is available while one of them is Ready, and has no resources.

func (a *Aggregator) isSimulated(s *apiregistration.APIService) bool {
	return a.Routes.Simulates(s.Spec.Service.Namespace, s.Spec.Service.Name, s.Spec.Service.Port)
}

// watchPods syncs a simulated APIService when a pod in its Service's namespace may have become, or stopped being, an endpoint.
func (a *Aggregator) watchPods(pods informer.Cache[*corev1.Pod]) {
	inNamespace := a.apiServices.Index("service-namespace", func(s *apiregistration.APIService) []string {
		if s.Spec.Service == nil {
			return nil
		}
		return []string{s.Spec.Service.Namespace}
	})
	reconcile.Watches(a.Runner, pods, func(pod *corev1.Pod) (versions []schema.GroupVersion) {
		if podstate.Ready(pod) {
			for _, s := range inNamespace(pod.Namespace) {
				versions = append(versions, versionOf(s))
			}
		}
		return versions
	})
}

func (a *Aggregator) checkSimulated(s *apiregistration.APIService) (apiregistration.APIServiceCondition, apidiscoveryv2.APIVersionDiscovery) {
	condition := apiregistration.APIServiceCondition{
		Type: apiregistration.Available, Status: apiregistration.ConditionTrue, Reason: "Passed", Message: "all checks passed: its pods are simulated, and minicp is lenient",
	}
	entry := apidiscoveryv2.APIVersionDiscovery{
		Version: s.Spec.Version, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent, Resources: []apidiscoveryv2.APIResourceDiscovery{},
	}
	_, err := a.Routes.Resolve(s.Spec.Service.Namespace, s.Spec.Service.Name, s.Spec.Service.Port)
	if none, ok := errors.AsType[*route.NoBackendError](err); ok {
		condition.Status, condition.Reason, condition.Message = apiregistration.ConditionFalse, none.Reason, none.Message
		entry.Freshness, entry.Resources = apidiscoveryv2.DiscoveryFreshnessStale, nil
	}
	return condition, entry
}

func (a *Aggregator) serveSimulated(w http.ResponseWriter, r *http.Request, s *apiregistration.APIService) error {
	if _, err := a.Routes.Resolve(s.Spec.Service.Namespace, s.Spec.Service.Name, s.Spec.Service.Port); err != nil {
		return err
	}
	switch info, _ := request.RequestInfoFrom(r.Context()); {
	case !info.IsResourceRequest:
		responsewriters.WriteRawJSON(http.StatusOK, metav1.APIResourceList{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: versionOf(s).String(), APIResources: []metav1.APIResource{},
		}, w)
	case info.Verb == "list":
		responsewriters.WriteRawJSON(http.StatusOK, metav1.List{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, Items: []runtime.RawExtension{}}, w)
	default:
		notFound := apierrors.NewNotFound(schema.GroupResource{Group: s.Spec.Group, Resource: info.Resource}, info.Name)
		notFound.ErrStatus.Message += fmt.Sprintf(": the pods of APIService %s are simulated, so it has no objects", s.Name)
		responsewriters.ErrorNegotiated(notFound, a.Serializer, schema.GroupVersion{}, w, r)
	}
	return nil
}
