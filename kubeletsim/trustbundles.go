package kubeletsim

import (
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/informer"
)

func (f *Fleet) watchTrustBundles() {
	f.trustBundles = informer.CacheOf[*certificatesv1.ClusterTrustBundle](f.env.Informers.Certificates().V1().ClusterTrustBundles())
	f.trustBundles.OnChange(func(_, _ *certificatesv1.ClusterTrustBundle) { f.needObjects.wakeAll(f.podRunner) })
}

func (v clusterView) HasTrustBundle(source *corev1.ClusterTrustBundleProjection) bool {
	if !v.config.TrustBundles {
		return true
	}
	if source.Name != nil {
		return v.trustBundles.Get("", *source.Name) != nil
	}
	selector, err := metav1.LabelSelectorAsSelector(source.LabelSelector)
	return err == nil && slices.ContainsFunc(v.trustBundles.List(), func(bundle *certificatesv1.ClusterTrustBundle) bool {
		return bundle.Spec.SignerName == ptr.Deref(source.SignerName, "") && selector.Matches(labels.Set(bundle.Labels))
	})
}
