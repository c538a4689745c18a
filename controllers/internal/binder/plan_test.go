package binder

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/minicp-dev/minicp/internal/plantest"
)

const (
	taken = `spec: {claimRef: {name: c, uid: c}}`
	named = `spec: {volumeName: v}`
	done  = `{metadata: {annotations: {pv.kubernetes.io/bind-completed: "yes"}}, spec: {volumeName: v}}`
)

func volume(texts ...string) *corev1.PersistentVolume {
	return plantest.Object[corev1.PersistentVolume](append([]string{`{metadata: {name: v}, status: {phase: Available},
  spec: {capacity: {storage: 2Gi}, accessModes: [ReadWriteOnce], persistentVolumeReclaimPolicy: Retain}}`}, texts...)...)
}

func claim(texts ...string) *corev1.PersistentVolumeClaim {
	return plantest.Object[corev1.PersistentVolumeClaim](append([]string{`{metadata: {name: c}, status: {phase: Pending},
  spec: {resources: {requests: {storage: 1Gi}}, accessModes: [ReadWriteOnce]}}`}, texts...)...)
}

func TestBindIsFourWritesInTurn(t *testing.T) {
	v, c := volume(), claim()
	v = plantest.Written[*corev1.PersistentVolume](planUnboundVolume(v, c))[0]
	plantest.Expect(t, planBoundVolume(v, c), "")
	c = plantest.Written[*corev1.PersistentVolumeClaim](planClaimWithVolume(c, v))[0]
	plantest.Expect(t, planClaimWithVolume(c, v), "")
	v = plantest.Written[*corev1.PersistentVolume](planBoundVolume(v, c))[0]
	c = plantest.Written[*corev1.PersistentVolumeClaim](planClaimWithVolume(c, v))[0]
	plantest.Equal(t, []string{string(v.Status.Phase), v.Spec.ClaimRef.Name, string(c.Status.Phase), c.Spec.VolumeName, c.Status.Capacity.Storage().String()},
		[]string{"Bound", "c", "Bound", "v", "2Gi"})
	plantest.Expect(t, planBoundVolume(v, c), "")
	plantest.Expect(t, planClaimWithVolume(c, v), "")
}

func TestVolumeWhoseClaimHasGoneOrChoseAnother(t *testing.T) {
	const released, deletes = `status: {phase: Released}`, `spec: {persistentVolumeReclaimPolicy: Delete}`
	const made = `metadata: {annotations: {pv.kubernetes.io/provisioned-by: x}}`
	plantest.Expect(t, planBoundVolume(volume(taken), nil), "update PersistentVolume v status")
	plantest.Expect(t, planBoundVolume(volume(taken, released), claim(`metadata: {uid: namesake}`, named)), "")
	plantest.Expect(t, planBoundVolume(volume(taken, released, deletes, made), nil), "")
	plantest.Expect(t, planBoundVolume(volume(taken, released, deletes, `spec: {hostPath: {path: /tmp/x}}`), nil), "delete PersistentVolume v")
	plantest.Expect(t, planBoundVolume(volume(taken, released, deletes), nil), `update PersistentVolume v status; `+
		`event Warning VolumeFailedDelete: error getting deleter volume plugin for volume "v": no deletable volume plugin matched`)

	elsewhere := claim(`spec: {volumeName: other}`)
	after := func(texts ...string) *corev1.PersistentVolume {
		return plantest.Written[*corev1.PersistentVolume](planBoundVolume(volume(texts...), elsewhere))[0]
	}
	plantest.Equal(t, after(taken).Spec.ClaimRef, &corev1.ObjectReference{Name: "c"})
	plantest.Equal(t, after(taken, `metadata: {annotations: {pv.kubernetes.io/bound-by-controller: "yes"}}`).Spec.ClaimRef, nil)
	plantest.Equal(t, after(taken, deletes, made).Status.Phase, corev1.VolumeReleased)
}

func TestClaimThatNamesAVolume(t *testing.T) {
	rival := volume(`spec: {claimRef: {name: rival, uid: rival}}`)
	plantest.Expect(t, planClaimWithVolume(claim(named), nil), "")
	plantest.Expect(t, planClaimWithVolume(claim(named), rival), `event Warning FailedBinding: volume "v" already bound to a different claim.`)
	plantest.Expect(t, planClaimWithVolume(claim(named), volume(`spec: {capacity: {storage: 1Mi}}`)),
		`event Warning VolumeMismatch: Cannot bind to requested volume "v": requested PV is too small`)
	plantest.Expect(t, planClaimWithVolume(claim(done), nil),
		"update PersistentVolumeClaim c status; event Warning ClaimLost: Bound claim has lost its PersistentVolume. Data on the volume is lost!")
	plantest.Expect(t, planClaimWithVolume(claim(done), rival),
		"update PersistentVolumeClaim c status; event Warning ClaimMisbound: Two claims are bound to the same volume, this one is bound incorrectly")
	plantest.Expect(t, planClaimWithVolume(claim(done, `status: {phase: Lost}`), nil), "")
}

func TestClaimWithoutAVolume(t *testing.T) {
	classed, class := claim(`spec: {storageClassName: fast}`), plantest.Object[storagev1.StorageClass](`provisioner: example.com/disk`)
	delayed := plantest.Object[storagev1.StorageClass](`{provisioner: example.com/disk, volumeBindingMode: WaitForFirstConsumer}`)
	written := func(w unboundClaim) *corev1.PersistentVolumeClaim {
		return plantest.Written[*corev1.PersistentVolumeClaim](w.plan())[0]
	}
	plantest.Expect(t, unboundClaim{claim: classed}.plan(), `event Warning ProvisioningFailed: storageclass.storage.k8s.io "fast" not found`)
	plantest.Expect(t, unboundClaim{claim: classed, class: delayed}.plan(), "event Normal WaitForFirstConsumer: waiting for first consumer to be created before binding")
	plantest.Equal(t, *written(unboundClaim{claim: claim(), defaultClass: new("fast")}).Spec.StorageClassName, "fast")
	plantest.Equal(t, written(unboundClaim{claim: classed, class: class}).Annotations, map[string]string{
		"volume.kubernetes.io/storage-provisioner": "example.com/disk", "volume.beta.kubernetes.io/storage-provisioner": "example.com/disk",
	})
	plantest.Equal(t, written(unboundClaim{claim: classed, class: delayed, consumerNode: plantest.Object[corev1.Node](`metadata: {name: host}`)}).Annotations,
		map[string]string{"volume.kubernetes.io/selected-node": "host"})
}
