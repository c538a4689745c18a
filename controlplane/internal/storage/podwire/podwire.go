// Package podwire decodes only the changed parts of a stored pod, by comparing its protobuf fields, and
// lets pods share the memory of their equal parts.
package podwire

import (
	"bytes"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The numbers of fields in the stored form.
const (
	envelopeBody = 2
	podMetadata  = 1
	podSpec      = 2
	podStatus    = 3
	specNodeName = 10
	// metadataManagedFields is the last field of the metadata.
	metadataManagedFields = 17
)

// DecodeNext decodes a pod's next version, and shares with the one before whatever has
// not changed: as a rule the spec, which is most of it. It returns nil if it cannot.
// A new status shares its equal parts with that of sibling, which may be nil.
func DecodeNext(before, sibling *corev1.Pod, beforeData, data []byte) *corev1.Pod {
	was, is := bodyOf(beforeData), bodyOf(data)
	oldSpec, spec := cutField(was, podSpec).value, cutField(is, podSpec).value
	oldNode, node := cutField(oldSpec, specNodeName), cutField(spec, specNodeName)
	if node.value == nil || !bytes.Equal(oldNode.before, node.before) || !bytes.Equal(oldNode.after, node.after) {
		return nil
	}
	pod := &corev1.Pod{Spec: before.Spec}
	if pod.Spec.NodeName != string(node.value) {
		pod.Spec.NodeName = string(node.value)
	}
	if decodeMetadata(&pod.ObjectMeta, &before.ObjectMeta, cutField(was, podMetadata).value, cutField(is, podMetadata).value) != nil {
		return nil
	}
	if status := cutField(is, podStatus).value; bytes.Equal(status, cutField(was, podStatus).value) {
		pod.Status = before.Status
	} else if pod.Status.Unmarshal(status) != nil {
		return nil
	} else {
		shareResources(pod)
		if sibling != nil {
			shareStatus(&pod.Status, &sibling.Status)
		}
	}
	return pod
}

// decodeMetadata decodes only the managedFields if nothing else has changed, as in an update of the status.
func decodeMetadata(into, before *metav1.ObjectMeta, was, is []byte) error {
	if bytes.Equal(was, is) {
		*into = *before
		return nil
	}
	if rest := cutField(is, metadataManagedFields).before; rest != nil && bytes.Equal(rest, cutField(was, metadataManagedFields).before) {
		var changed metav1.ObjectMeta
		err := changed.Unmarshal(is[len(rest):])
		*into = *before
		into.ManagedFields = changed.ManagedFields
		shareManagedFields(into, before)
		return err
	}
	err := into.Unmarshal(is)
	shareMetadata(into, before)
	return err
}

func bodyOf(data []byte) []byte {
	envelope, ok := bytes.CutPrefix(data, []byte("k8s\x00"))
	if !ok {
		return nil
	}
	return cutField(envelope, envelopeBody).value
}

type cut struct{ before, value, after []byte }

// cutField cuts a message around a field that has a length. Its value is nil if there is none.
func cutField(message []byte, wanted protowire.Number) cut {
	for at := 0; at < len(message); {
		number, kind, size := protowire.ConsumeField(message[at:])
		if size < 0 {
			break
		}
		if number == wanted && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(message[at:])
			value, _ := protowire.ConsumeBytes(message[at+tag:])
			return cut{message[:at], value, message[at+size:]}
		}
		at += size
	}
	return cut{}
}
