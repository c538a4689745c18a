package attachdetach

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/plantest"
)

const uniqueName = "kubernetes.io/csi/disk.example.com^handle"

func useBy(pod, mode string) use {
	return use{plantest.Pod(pod), plantest.Object[corev1.PersistentVolume](
		`{metadata: {name: v}, spec: {accessModes: [` + mode + `], csi: {driver: disk.example.com, volumeHandle: handle}}}`)}
}

func attachmentOn(node string, status storagev1.VolumeAttachmentStatus) []*storagev1.VolumeAttachment {
	attachment := newAttachment(useBy("p @"+node, "ReadWriteOnce"))
	attachment.CreationTimestamp, attachment.Status = plantest.Ago(time.Minute), status
	return []*storagev1.VolumeAttachment{attachment}
}

func on(node string) string { return "VolumeAttachment " + claimstate.AttachmentName(uniqueName, node) }

// The name is the one that kube-controller-manager 1.37.2 gave this attachment.
func TestAttachmentName(t *testing.T) {
	plantest.Equal(t, claimstate.AttachmentName("kubernetes.io/csi/d.example.com^h", "node-0"), "csi-51804e9471059af891c2d875fd3faffe1f163dba59cc1d5106a065cb94bcb64c")
}

func TestAttach(t *testing.T) {
	const once, failed = "ReadWriteOnce", "event Warning FailedAttachVolume: "
	const multiAttach = failed + `Waiting for detach for volume "v" `
	attached, foreign := attachmentOn("a", storagev1.VolumeAttachmentStatus{Attached: true}), useBy("secret @a", once)
	foreign.pod.Namespace = "other"
	for name, c := range map[string]struct {
		state volumeState
		want  string
	}{
		"two pods on one node": {volumeState{uses: []use{useBy("p @a", once), useBy("q @a", once)}}, "create " + on("a")},
		"two nodes":            {volumeState{uses: []use{useBy("q @b", once), useBy("p @a", once)}}, "create " + on("a") + "; " + multiAttach + "Volume is already used by pod(s) p"},
		"ReadWriteMany":        {volumeState{uses: []use{useBy("q @b", "ReadWriteMany")}, attachments: attached}, "create " + on("b")},
		"not yet detached": {
			volumeState{uses: []use{useBy("q @b", once)}, attachments: attached},
			multiAttach + "Volume is already exclusively attached to one node and can't be attached to another",
		},
		"other namespace": {volumeState{uses: []use{foreign, useBy("q @b", once)}, attachments: attached}, multiAttach + "Volume is already used by 1 pod(s) in different namespaces"},
		"slow attacher":   {volumeState{uses: []use{useBy("p @a", once)}, attachments: attachmentOn("a", storagev1.VolumeAttachmentStatus{})}, "wake 12:01:00"},
		"attacher error": {
			volumeState{uses: []use{useBy("p @a", once)}, attachments: attachmentOn("a", storagev1.VolumeAttachmentStatus{AttachError: &storagev1.VolumeError{Message: "full"}})},
			failed + `AttachVolume.Attach failed for volume "v" : full`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			plan, warned := c.state.plan(plantest.Noon())
			plantest.Expect(t, plan, c.want)
			c.state.warned = warned
			if again, _ := c.state.plan(plantest.Noon()); strings.Contains(again.String(), failed) {
				t.Errorf("the warning is repeated: %s", again)
			}
		})
	}
}

func TestDetach(t *testing.T) {
	const (
		reported = `status: {volumesAttached: [{name: "` + uniqueName + `", devicePath: ""}]}`
		inUse    = `status: {volumesInUse: ["` + uniqueName + `"]}`
		ready    = `status: {conditions: [{type: Ready, status: "True"}]}`
		fenced   = `spec: {taints: [{key: node.kubernetes.io/out-of-service, effect: NoExecute}]}`
	)
	detach, pods := "update Node a status; then; delete "+on("a"), []use{useBy("p @a", "ReadWriteOnce")}
	for name, c := range map[string]struct {
		node   []string
		uses   []use
		unused time.Duration
		want   string
	}{
		"newly attached":        {[]string{ready}, pods, 0, `update Node a status; event Normal SuccessfulAttachVolume: AttachVolume.Attach succeeded for volume "v" `},
		"needed":                {[]string{reported}, pods, 0, ""},
		"unmounted":             {[]string{reported}, nil, 0, detach},
		"mounted on Ready node": {[]string{reported, inUse, ready}, nil, time.Hour, ""},
		"mounted on dead node":  {[]string{reported, inUse}, nil, time.Minute, "wake 12:05:00"},
		"dead for six minutes":  {[]string{reported, inUse}, nil, 6 * time.Minute, detach},
		"out of service":        {[]string{reported, inUse, fenced}, nil, 0, detach},
		"node deleted":          {nil, nil, 0, "delete " + on("a")},
	} {
		t.Run(name, func(t *testing.T) {
			state := nodeState{name: "a", uses: c.uses, attachments: attachmentOn("a", storagev1.VolumeAttachmentStatus{Attached: true})}
			state.detachRequested = map[string]time.Time{state.attachments[0].Name: plantest.Ago(c.unused).Time}
			if c.node != nil {
				state.node = plantest.Object[corev1.Node](append(c.node, `metadata: {name: a}`)...)
			}
			plan, _ := state.plan(plantest.Noon())
			plantest.Expect(t, plan, c.want)
		})
	}
}
