package life

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podconfig"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// mount creates the pod's sandbox once all volumes that its containers use can be mounted, and its devices are ready.
func (p *pod) mount() {
	if !p.sandbox.IsZero() {
		return
	}
	for i := range p.Spec.Volumes {
		volume := &p.Spec.Volumes[i]
		problem := p.volumeProblem(volume)
		if problem == "" || !podconfig.UsesVolume(p.Pod, volume.Name) {
			continue
		}
		p.out.NeedsObject = true
		if problem != p.unmounted && !p.almostBound(volume) {
			p.unmounted = problem
			p.out.Events = append(p.out.Events, recorder.Warning(p.Pod, "FailedMount", "%s", problem))
		}
		return
	}
	if !p.attached() {
		p.out.NeedsObject, p.unmounted = true, ""
		return
	}
	if err := p.Cluster.DeviceProblem(p.Pod); err != nil {
		p.out.NeedsObject = true
		if err.Error() != p.unmounted {
			p.unmounted = err.Error()
			p.out.Events = append(p.out.Events, recorder.Warning(p.Pod, "FailedPrepareDynamicResources", "Failed to prepare dynamic resources: %v", err))
		}
		return
	}
	p.sandbox, p.unmounted = p.at, ""
	if p.Lenient {
		p.warnOfMissingConfig()
	}
	p.markChanged()
}

// attached reports whether all the volumes to mount are attached. The attach-detach controller reports any problem.
func (p *pod) attached() bool {
	for i := range p.Spec.Volumes {
		volume := &p.Spec.Volumes[i]
		if claim, _ := podstate.Claim(p.Pod, volume, p.Cluster.Claim); claim != nil && podconfig.UsesVolume(p.Pod, volume.Name) && !p.Cluster.Attached(p.Node, claim) {
			return false
		}
	}
	return true
}

// almostBound reports whether a claim has been bound, but its phase is still Pending. The scheduler does not wait for
// the phase, and a real kubelet is too slow to notice the gap, so it gets no FailedMount event.
func (p *pod) almostBound(volume *corev1.Volume) bool {
	claim, _ := podstate.Claim(p.Pod, volume, p.Cluster.Claim)
	return claim != nil && claim.DeletionTimestamp == nil && claim.Status.Phase == corev1.ClaimPending &&
		metav1.HasAnnotation(claim.ObjectMeta, volumehelper.AnnBindCompleted)
}

// volumeProblem returns why a volume cannot be mounted, or "".
func (p *pod) volumeProblem(volume *corev1.Volume) string {
	if claim, err := podstate.Claim(p.Pod, volume, p.Cluster.Claim); claim != nil || err != nil {
		// Do not start on a claim that is being deleted. If the PVC protection controller last saw this pod
		// unscheduled, it may be removing the finalizer right now.
		if err == nil && claim.DeletionTimestamp != nil && (p.Status.Phase == corev1.PodPending || !slices.Contains(claim.Finalizers, "kubernetes.io/pvc-protection")) {
			err = errors.New("PVC is being deleted")
		} else if err == nil && (claim.Status.Phase != corev1.ClaimBound || claim.Spec.VolumeName == "") {
			err = errors.New("PVC is not bound")
		}
		if err == nil {
			return ""
		}
		return fmt.Sprintf("Unable to attach or mount volumes: unmounted volumes=[%s]: error processing PVC %s/%s: %v",
			volume.Name, p.Namespace, podstate.ClaimName(p.Pod, volume), err)
	}
	if p.Lenient {
		return ""
	}
	if volume.GitRepo != nil && !features.Enabled(features.GitRepoVolumeDriver) {
		return setUpFailed(volume, "git-repo volume plugin has been disabled; if necessary, it may be re-enabled by enabling the feature-gate `GitRepoVolumeDriver`")
	}
	for _, ref := range configOf(volume) {
		var problem string
		switch exists, key := ref.Check(p.Cluster, p.Namespace); {
		case !exists:
			problem = notFound(ref)
		case key == "":
			continue
		case ref.Secret:
			problem = "references non-existent secret key: " + key
		default:
			problem = "configmap references non-existent config key: " + key
		}
		return setUpFailed(volume, problem)
	}
	if volume.Projected != nil {
		for _, source := range volume.Projected.Sources {
			switch bundle := source.ClusterTrustBundle; {
			case bundle == nil || ptr.Deref(bundle.Optional, false) || p.Cluster.HasTrustBundle(bundle):
			case bundle.Name != nil:
				return setUpFailed(volume, fmt.Sprintf("clustertrustbundle.certificates.k8s.io %q not found", *bundle.Name))
			default:
				return setUpFailed(volume, "combination of signerName and labelSelector matched zero ClusterTrustBundles")
			}
		}
	}
	return ""
}

func setUpFailed(volume *corev1.Volume, problem string) string {
	return fmt.Sprintf("MountVolume.SetUp failed for volume %q : %s", volume.Name, problem)
}

// configProblem returns why a container's environment cannot be built, or "".
func (p *pod) configProblem(spec *corev1.Container) string {
	if p.Lenient {
		return ""
	}
	for _, ref := range podconfig.OfEnvironment(spec) {
		switch exists, key := ref.Check(p.Cluster, p.Namespace); {
		case !exists:
			return notFound(ref)
		case key != "" && ref.Secret:
			return fmt.Sprintf("couldn't find key %s in Secret %s/%s", key, p.Namespace, ref.Name)
		case key != "":
			return fmt.Sprintf("couldn't find key %s in ConfigMap %s/%s", key, p.Namespace, ref.Name)
		}
	}
	return p.subPathProblem(spec)
}

func notFound(ref podconfig.Ref) string {
	if ref.Secret {
		return fmt.Sprintf("secret %q not found", ref.Name)
	}
	return fmt.Sprintf("configmap %q not found", ref.Name)
}

// configOf skips the service account token volume, so that pods run even if the root CA publisher is off.
func configOf(volume *corev1.Volume) []podconfig.Ref {
	if volume.Projected != nil && strings.HasPrefix(volume.Name, "kube-api-access-") {
		return nil
	}
	return podconfig.OfVolume(volume)
}

// warnOfMissingConfig records an event for each Secret or ConfigMap that a lenient kubelet does not wait for.
func (p *pod) warnOfMissingConfig() {
	var refs []podconfig.Ref
	for i := range p.Spec.Volumes {
		if volume := &p.Spec.Volumes[i]; podconfig.UsesVolume(p.Pod, volume.Name) {
			refs = append(refs, configOf(volume)...)
		}
	}
	for _, c := range p.containers {
		refs = append(refs, podconfig.OfEnvironment(c.spec)...)
	}
	warned := sets.New[string]()
	for _, ref := range refs {
		exists, key := ref.Check(p.Cluster, p.Namespace)
		missing := notFound(ref)
		if warned.Has(missing) || exists && key == "" {
			continue
		}
		warned.Insert(missing)
		if exists {
			missing = fmt.Sprintf("key %q of %s", key, missing)
		}
		p.out.Events = append(p.out.Events, recorder.Warning(p.Pod, "StartedWithoutConfig", "%s; the pod starts without it, because minicp is lenient", missing))
	}
}
