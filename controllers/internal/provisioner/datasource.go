package provisioner

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/kube"
)

var (
	claimKind    = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	snapshotKind = schema.GroupKind{Group: "snapshot.storage.k8s.io", Kind: "VolumeSnapshot"}
)

// dataSource is the object that a claim's volume is filled from. The zero value is none.
type dataSource struct {
	kube.Key
	kind schema.GroupKind
}

func dataSourceOf(claim *corev1.PersistentVolumeClaim) dataSource {
	if ref := claim.Spec.DataSourceRef; ref != nil {
		return dataSource{kube.Key{Namespace: ptr.Deref(ref.Namespace, claim.Namespace), Name: ref.Name}, schema.GroupKind{Group: ptr.Deref(ref.APIGroup, ""), Kind: ref.Kind}}
	}
	if ref := claim.Spec.DataSource; ref != nil {
		return dataSource{kube.Key{Namespace: claim.Namespace, Name: ref.Name}, schema.GroupKind{Group: ptr.Deref(ref.APIGroup, ""), Kind: ref.Kind}}
	}
	return dataSource{}
}

// needsPopulator reports whether the source is of a kind that CSI provisioners leave to a volume populator.
func (s dataSource) needsPopulator() bool {
	return s.Name != "" && s.kind != claimKind && s.kind != snapshotKind
}

// sourceProblem says why the claim's data source cannot be used. It is empty if it can, or if there is none.
func (r request) sourceProblem() string {
	source, problem := dataSourceOf(r.claim), ""
	switch {
	case source.kind == snapshotKind && !r.hasSnapshot:
		problem = fmt.Sprintf("volumesnapshots.snapshot.storage.k8s.io %q not found", source.Name)
	case source.kind != claimKind:
	case r.source == nil:
		problem = fmt.Sprintf("persistentvolumeclaims %q not found", source.Name)
	case r.source.Status.Phase != corev1.ClaimBound:
		problem = "the claim to clone is not Bound"
	case r.source.DeletionTimestamp != nil:
		problem = "the claim to clone is being deleted"
	case r.source.Status.Capacity.Storage().Cmp(*r.claim.Spec.Resources.Requests.Storage()) > 0:
		problem = "the claim to clone is larger than this one"
	case !ptr.Equal(r.source.Spec.VolumeMode, r.claim.Spec.VolumeMode):
		problem = "the claim to clone has another volumeMode"
	}
	if problem == "" {
		return ""
	}
	return fmt.Sprintf("error getting handle for DataSource Type %s by Name %s: %s", source.kind.Kind, source.Name, problem)
}
