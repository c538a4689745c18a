// Package podwire decodes only the changed parts of a stored pod, by comparing its protobuf fields, and
// lets pods share the memory of their equal parts.
package podwire

import (
	"bytes"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
)

// The numbers of fields in the stored form.
const (
	envelopeBody = 2
	podMetadata  = 1
	podSpec      = 2
	podStatus    = 3
	specNodeName = 10
)

// DecodeNext decodes a pod's next version, and shares with the one before whatever has
// not changed: as a rule the spec, which is most of it. It returns nil if it cannot.
func DecodeNext(before *corev1.Pod, beforeData, data []byte) *corev1.Pod {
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
	if metadata := cutField(is, podMetadata).value; bytes.Equal(metadata, cutField(was, podMetadata).value) {
		pod.ObjectMeta = before.ObjectMeta
	} else if pod.ObjectMeta.Unmarshal(metadata) != nil {
		return nil
	} else {
		shareMetadata(&pod.ObjectMeta, &before.ObjectMeta)
	}
	if status := cutField(is, podStatus).value; bytes.Equal(status, cutField(was, podStatus).value) {
		pod.Status = before.Status
	} else if pod.Status.Unmarshal(status) != nil {
		return nil
	} else {
		shareResources(pod)
	}
	return pod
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
