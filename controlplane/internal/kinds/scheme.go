package kinds

import (
	"reflect"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// ExternalScheme returns a new scheme with the served versions alone.
func ExternalScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	for _, add := range []func(*runtime.Scheme) error{
		corev1.AddToScheme, appsv1.AddToScheme, autoscalingv1.AddToScheme,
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
		if strings.HasPrefix(goType.PkgPath(), "k8s.io/api/") {
			internal := schema.GroupVersionKind{Group: kind.Group, Version: runtime.APIVersionInternal, Kind: kind.Kind}
			scheme.AddKnownTypeWithName(internal, reflect.New(goType).Interface().(runtime.Object))
		}
	}
	scheme.AddUnversionedTypes(corev1.SchemeGroupVersion,
		&metav1.Status{}, &metav1.APIVersions{}, &metav1.APIGroupList{}, &metav1.APIGroup{}, &metav1.APIResourceList{})
	for _, declaration := range All() {
		utilruntime.Must(declaration.AddToScheme(scheme))
	}
	return scheme
})
