package podconfig

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/plantest"
)

// cluster has a ConfigMap named "config" and a Secret named "secret".
type cluster struct{}

func (cluster) ConfigMap(_, name string) *corev1.ConfigMap {
	if name != "config" {
		return nil
	}
	return &corev1.ConfigMap{Data: map[string]string{"text": ""}, BinaryData: map[string][]byte{"binary": nil}}
}

func (cluster) Secret(_, name string) *corev1.Secret {
	if name != "secret" {
		return nil
	}
	return &corev1.Secret{Data: map[string][]byte{"password": nil}}
}

func missing(refs []Ref) (names []string) {
	for _, ref := range refs {
		if exists, key := ref.Check(cluster{}, "default"); !exists {
			names = append(names, ref.Name)
		} else if key != "" {
			names = append(names, ref.Name+"/"+key)
		}
	}
	return names
}

func TestVolumes(t *testing.T) {
	for volume, want := range map[string][]string{
		`emptyDir: {}`:                                                   nil,
		`secret: {secretName: secret}`:                                   nil,
		`secret: {secretName: config}`:                                   {"config"},
		`secret: {secretName: gone, optional: true}`:                     nil,
		`configMap: {name: config, items: [{key: text}, {key: binary}]}`: nil,
		`configMap: {name: config, items: [{key: typo}]}`:                {"config/typo"},
		`projected: {sources: [{configMap: {name: gone}}, {secret: {name: secret, items: [{key: typo}]}}]}`: {"gone", "secret/typo"},
	} {
		pod := plantest.Object[corev1.Pod]("spec: {volumes: [{" + volume + "}]}")
		plantest.Equal(t, missing(OfVolume(&pod.Spec.Volumes[0])), want)
	}
}

func TestEnvironment(t *testing.T) {
	pod := plantest.Object[corev1.Pod](`spec:
  containers:
  - envFrom: [{secretRef: {name: gone}}, {configMapRef: {name: config}}, {configMapRef: {name: other, optional: true}}]
    env:
    - {value: plain}
    - valueFrom: {secretKeyRef: {name: secret, key: password}}
    - valueFrom: {secretKeyRef: {name: secret, key: user, optional: true}}
    - valueFrom: {configMapKeyRef: {name: config, key: typo}}`)
	plantest.Equal(t, missing(OfEnvironment(&pod.Spec.Containers[0])), []string{"gone", "config/typo"})
}

func TestUsesVolume(t *testing.T) {
	pod := plantest.Object[corev1.Pod](`spec: {initContainers: [{volumeMounts: [{name: a}]}], containers: [{volumeDevices: [{name: b}]}],
  ephemeralContainers: [{volumeMounts: [{name: c}]}]}`)
	for name, want := range map[string]bool{"a": true, "b": true, "c": true, "d": false} {
		plantest.Equal(t, UsesVolume(pod, name), want)
	}
}
