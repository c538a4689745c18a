package life

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// mount creates the pod's sandbox once all volumes that its containers use can be mounted.
func (p *pod) mount() {
	if !p.sandbox.IsZero() {
		return
	}
	for i := range p.Spec.Volumes {
		volume := &p.Spec.Volumes[i]
		problem := p.volumeProblem(volume)
		if problem == "" || !p.uses(volume) {
			continue
		}
		p.out.NeedsObject = true
		if problem != p.unmounted && !p.almostBound(volume) {
			p.unmounted = problem
			p.out.Events = append(p.out.Events, recorder.Warning(p.Pod, "FailedMount", "%s", problem))
		}
		return
	}
	p.sandbox, p.unmounted = p.at, ""
	p.markChanged()
}

func (p *pod) uses(volume *corev1.Volume) bool {
	return slices.ContainsFunc(p.containers, func(c *container) bool {
		return slices.ContainsFunc(c.spec.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name }) ||
			slices.ContainsFunc(c.spec.VolumeDevices, func(d corev1.VolumeDevice) bool { return d.Name == volume.Name })
	})
}

// almostBound reports whether a claim has been bound, but its phase is still Pending. The scheduler does not wait for
// the phase, and a real kubelet is too slow to notice the gap, so it gets no FailedMount event.
func (p *pod) almostBound(volume *corev1.Volume) bool {
	claim, _ := podstate.Claim(p.Pod, volume, p.Cluster.Claim)
	return claim != nil && claim.DeletionTimestamp == nil && claim.Status.Phase == corev1.ClaimPending &&
		metav1.HasAnnotation(claim.ObjectMeta, volumehelper.AnnBindCompleted)
}

// source is a reference to a ConfigMap or a Secret, and to keys of it.
type source struct {
	secret   bool
	name     string
	optional *bool
}

// lacks says that the object is missing, or names the first key that is.
func (p *pod) lacks(s source, keys ...string) (missing, key string) {
	if ptr.Deref(s.optional, false) {
		return "", ""
	}
	var has func(key string) bool
	if s.secret {
		secret := p.Cluster.Secret(p.Namespace, s.name)
		if secret == nil {
			return fmt.Sprintf("secret %q not found", s.name), ""
		}
		has = func(key string) bool { _, ok := secret.Data[key]; return ok }
	} else {
		config := p.Cluster.ConfigMap(p.Namespace, s.name)
		if config == nil {
			return fmt.Sprintf("configmap %q not found", s.name), ""
		}
		has = func(key string) bool {
			_, text := config.Data[key]
			_, binary := config.BinaryData[key]
			return text || binary
		}
	}
	for _, key := range keys {
		if !has(key) {
			return "", key
		}
	}
	return "", ""
}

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
	problem := ""
	need := func(s source, items []corev1.KeyToPath) {
		var keys []string
		for _, item := range items {
			keys = append(keys, item.Key)
		}
		switch missing, key := p.lacks(s, keys...); {
		case problem != "":
		case key != "" && s.secret:
			problem = "references non-existent secret key: " + key
		case key != "":
			problem = "configmap references non-existent config key: " + key
		default:
			problem = missing
		}
	}
	switch {
	case volume.ConfigMap != nil:
		need(source{false, volume.ConfigMap.Name, volume.ConfigMap.Optional}, volume.ConfigMap.Items)
	case volume.Secret != nil:
		need(source{true, volume.Secret.SecretName, volume.Secret.Optional}, volume.Secret.Items)
	// Skip the service account token volume, so that pods run even if the root CA publisher is off.
	case volume.Projected != nil && !strings.HasPrefix(volume.Name, "kube-api-access-"):
		for _, from := range volume.Projected.Sources {
			if from.ConfigMap != nil {
				need(source{false, from.ConfigMap.Name, from.ConfigMap.Optional}, from.ConfigMap.Items)
			} else if from.Secret != nil {
				need(source{true, from.Secret.Name, from.Secret.Optional}, from.Secret.Items)
			}
		}
	}
	if problem == "" {
		return ""
	}
	return fmt.Sprintf("MountVolume.SetUp failed for volume %q : %s", volume.Name, problem)
}

// configProblem returns why a container's environment cannot be built, or "".
func (p *pod) configProblem(spec *corev1.Container) (problem string) {
	need := func(s source, keys ...string) {
		switch missing, key := p.lacks(s, keys...); {
		case problem != "":
		case key != "" && s.secret:
			problem = fmt.Sprintf("couldn't find key %s in Secret %s/%s", key, p.Namespace, s.name)
		case key != "":
			problem = fmt.Sprintf("couldn't find key %s in ConfigMap %s/%s", key, p.Namespace, s.name)
		default:
			problem = missing
		}
	}
	for _, from := range spec.EnvFrom {
		if ref := from.ConfigMapRef; ref != nil {
			need(source{false, ref.Name, ref.Optional})
		} else if ref := from.SecretRef; ref != nil {
			need(source{true, ref.Name, ref.Optional})
		}
	}
	for _, variable := range spec.Env {
		if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
			need(source{false, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional}, from.ConfigMapKeyRef.Key)
		} else if from != nil && from.SecretKeyRef != nil {
			need(source{true, from.SecretKeyRef.Name, from.SecretKeyRef.Optional}, from.SecretKeyRef.Key)
		}
	}
	return problem
}
