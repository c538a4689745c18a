package claimstate

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/minicp-dev/minicp/internal/plantest"
)

func TestBlocksDeletion(t *testing.T) {
	const (
		plain     = `spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: p-v}}]}`
		ephemeral = `spec: {volumes: [{name: v, ephemeral: {}}]}`
		owned     = `metadata: {ownerReferences: [{uid: p, controller: true}]}`
		shutDown  = `metadata: {deletionTimestamp: "2026-06-01T12:00:00Z", deletionGracePeriodSeconds: 0}`
	)
	for name, c := range map[string]struct {
		volume, pod, claim string
		want               bool
	}{
		"running":                {plain, ``, ``, true},
		"finished":               {plain, `status: {phase: Succeeded}`, ``, true},
		"unscheduled":            {plain, `spec: {nodeName: ""}`, ``, false},
		"not yet reported":       {plain, `status: {phase: Pending}`, ``, true},
		"waiting to mount":       {plain, `status: {phase: Pending, conditions: [{type: PodReadyToStartContainers, status: "False"}]}`, ``, false},
		"shut down":              {plain, shutDown, ``, true},
		"ephemeral":              {ephemeral, ``, owned, true},
		"ephemeral of another":   {ephemeral, ``, ``, false},
		"ephemeral and shutdown": {ephemeral, shutDown, owned, false},
	} {
		pod := plantest.Object[corev1.Pod](`{metadata: {name: p}, spec: {nodeName: host}, status: {phase: Running}}`, c.volume, c.pod)
		if got := BlocksDeletion(pod, plantest.Object[corev1.PersistentVolumeClaim](`metadata: {name: p-v}`, c.claim)); got != c.want {
			t.Errorf("%s: BlocksDeletion gives %t", name, got)
		}
	}
}

func TestDefaultClass(t *testing.T) {
	own := Standard()
	own.Name = "zonal"
	plantest.Equal(t, *DefaultClass([]*storagev1.StorageClass{Standard(), own}), "zonal")
	own.CreationTimestamp, own.Name = plantest.Ago(0), "zz"
	plantest.Equal(t, *DefaultClass([]*storagev1.StorageClass{own, Standard()}), "zz")
	own.Annotations = map[string]string{betaDefaultAnnotation: "true"}
	plantest.Equal(t, *DefaultClass([]*storagev1.StorageClass{own, Standard()}), "zz")
	own.Annotations = nil
	plantest.Equal(t, DefaultClass([]*storagev1.StorageClass{own}), nil)
}
