package kubeletsim

import (
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/podconfig"
)

func (f *Fleet) watchTrustBundles() {
	f.trustBundles = informer.CacheOf[*certificatesv1.ClusterTrustBundle](f.env.Informers.Certificates().V1().ClusterTrustBundles())
	f.trustBundles.OnChange(func(_, _ *certificatesv1.ClusterTrustBundle) { f.needObjects.wakeAll(f.podRunner) })
}

func (v clusterView) HasTrustBundle(source *corev1.ClusterTrustBundleProjection) bool {
	return !v.config.TrustBundles ||
		slices.ContainsFunc(v.trustBundles.List(), func(bundle *certificatesv1.ClusterTrustBundle) bool { return podconfig.SelectsBundle(source, bundle) })
}
