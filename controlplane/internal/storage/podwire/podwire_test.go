package podwire

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestDecodeNextGivesWhatAFullDecodeDoes(t *testing.T) {
	t.Parallel()
	codec := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	store := func(pod *corev1.Pod) (*corev1.Pod, []byte) {
		data, err := runtime.Encode(codec, pod)
		decoded := &corev1.Pod{}
		if err == nil {
			err = runtime.DecodeInto(codec, data, decoded)
		}
		if err != nil {
			t.Fatal(err)
		}
		decoded.APIVersion, decoded.Kind = "", ""
		return decoded, data
	}
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}}}
	for _, step := range []struct {
		name   string
		change func()
		shares bool
	}{
		{"a binding", func() { pod.Spec.NodeName = "node-0" }, true},
		{"a status", func() { pod.Status.Phase, pod.Status.Message = corev1.PodRunning, "up" }, true},
		{"a label", func() { pod.Labels = map[string]string{"a": "b"} }, true},
		{"taking both away", func() { pod.Labels, pod.Status.Message = nil, "" }, true},
		{"a field before the node's name", func() { pod.Spec.Containers[0].Image = "new" }, false},
		{"a field after it", func() { pod.Spec.Tolerations = []corev1.Toleration{{Key: "a"}} }, false},
	} {
		old, oldData := store(pod)
		step.change()
		want, data := store(pod)
		got := DecodeNext(old, old, oldData, data)
		if (got != nil) != step.shares {
			t.Errorf("%s gives %v", step.name, got)
		} else if diff := cmp.Diff(want, got); got != nil && diff != "" {
			t.Errorf("%s (-decoded +shared):\n%s", step.name, diff)
		}
	}
	old, oldData := store(pod)
	if got := DecodeNext(old, old, oldData, []byte(`{"kind":"Pod"}`)); got != nil {
		t.Errorf("JSON gives %v", got)
	}
}
