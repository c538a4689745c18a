package kinds

import (
	"reflect"
	"strings"
	"sync"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	eventsv1 "k8s.io/api/events/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	storagemigrationv1 "k8s.io/api/storagemigration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/internal/objectbehavior"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

// ExternalScheme returns a new scheme with the served versions alone.
func ExternalScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	for _, add := range []func(*runtime.Scheme) error{
		corev1.AddToScheme,
		appsv1.AddToScheme,
		eventsv1.AddToScheme,
		autoscalingv2.AddToScheme,
		autoscalingv1.AddToScheme,
		batchv1.AddToScheme,
		certificatesv1.AddToScheme,
		networkingv1.AddToScheme,
		policyv1.AddToScheme,
		rbacv1.AddToScheme,
		storagev1.AddToScheme,
		admissionregistrationv1.AddToScheme,
		schedulingv1.AddToScheme,
		coordinationv1.AddToScheme,
		nodev1.AddToScheme,
		discoveryv1.AddToScheme,
		resourcev1.AddToScheme,
		flowcontrolv1.AddToScheme,
		storagemigrationv1.AddToScheme,
		authenticationv1.AddToScheme,
		authorizationv1.AddToScheme,
		metricsv1.AddToScheme,
		metricsv1beta1.AddToScheme,
		behavior.AddToScheme,
		objectbehavior.AddToScheme,
		control.AddToScheme,
	} {
		utilruntime.Must(add(scheme))
	}
	return scheme
}

// Scheme has every served type under its own version and under the internal one,
// so that nothing is ever converted. All clusters share it; do not add to it.
var Scheme = sync.OnceValue(func() *runtime.Scheme {
	scheme := ExternalScheme()
	for kind, goType := range ExternalScheme().AllKnownTypes() {
		// A kind with two served versions has one internal type.
		second := kind.Group == eventsv1.GroupName || kind.Group == metricsv1.GroupName ||
			kind.GroupVersion() == autoscalingv1.SchemeGroupVersion && strings.HasPrefix(kind.Kind, "HorizontalPodAutoscaler")
		if !strings.HasPrefix(goType.PkgPath(), "k8s.io/apimachinery/") && !second {
			internal := schema.GroupVersionKind{Group: kind.Group, Version: runtime.APIVersionInternal, Kind: kind.Kind}
			scheme.AddKnownTypeWithName(internal, reflect.New(goType).Interface().(runtime.Object))
		}
	}
	scheme.AddUnversionedTypes(corev1.SchemeGroupVersion,
		&metav1.Status{}, &metav1.APIVersions{}, &metav1.APIGroupList{}, &metav1.APIGroup{}, &metav1.APIResourceList{})
	scheme.AddTypeDefaultingFunc(&authenticationv1.TokenRequest{}, func(obj any) {
		fill.Nil(&obj.(*authenticationv1.TokenRequest).Spec.ExpirationSeconds, 3600)
	})
	for _, declaration := range All() {
		utilruntime.Must(declaration.AddToScheme(scheme))
	}
	return scheme
})
