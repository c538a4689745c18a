package direct

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	clientscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds"
	"github.com/minicp-dev/minicp/controlplane/internal/openapi"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// editStatus makes one change, of so few that pods often make the same.
func editStatus(random *rand.Rand, pod *corev1.Pod, address string) {
	moment := pick(random, metav1.Time{}, metav1.Unix(100, 0), metav1.Unix(100, 5000), metav1.Unix(200, 0))
	word, s := pick(random, "", "a", "b"), &pod.Status
	containers := pick(random, nil, []corev1.ContainerStatus{{Name: word, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: moment}}}})
	condition := func() *corev1.PodCondition {
		kind := pick(random, corev1.PodReady, corev1.PodScheduled)
		if i := slices.IndexFunc(s.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
			return &s.Conditions[i]
		}
		s.Conditions = append(s.Conditions, corev1.PodCondition{Type: kind})
		return &s.Conditions[len(s.Conditions)-1]
	}
	pick(random,
		func() { s.ObservedGeneration = random.Int64N(3) },
		func() { s.Phase = corev1.PodPhase(word) },
		func() { s.Message = word },
		func() { s.Reason = word },
		func() { s.NominatedNodeName = word },
		func() { s.HostIP, s.HostIPs = word, pick(random, nil, []corev1.HostIP{{IP: word}}) },
		func() { s.PodIP, s.PodIPs = address, []corev1.PodIP{{IP: address}} },
		func() {
			s.PodIPs = pick(random, nil, []corev1.PodIP{{IP: someAddress}}, []corev1.PodIP{{IP: address}, {IP: "::1"}})
		},
		func() { s.StartTime = pick(random, nil, &moment) },
		func() { s.InitContainerStatuses = containers },
		func() { s.ContainerStatuses = containers },
		func() { s.EphemeralContainerStatuses = containers },
		func() { condition().Status = corev1.ConditionStatus(word) },
		func() { condition().Reason = word },
		func() { condition().Message = word },
		func() { condition().ObservedGeneration = random.Int64N(3) },
		func() { condition().LastProbeTime = moment },
		func() { condition().LastTransitionTime = moment },
		func() { s.Conditions = s.Conditions[min(1, len(s.Conditions)):] },
		func() { s.QOSClass = corev1.PodQOSClass(word) },
		func() { pod.Annotations = map[string]string{"note": word} },
	)()
}

func TestRememberedOwnersAreWhatTheLibrarySays(t *testing.T) {
	t.Parallel()
	scheme, kind := kinds.Scheme(), corev1.SchemeGroupVersion.WithKind("Pod")
	models := openapi.NewModels(func() *runtime.Scheme { return clientscheme.Scheme })
	manager := func(subresource string) *managedfields.FieldManager {
		fields, err := managedfields.NewDefaultFieldManager(models, runtime.UnsafeObjectConvertor(scheme), scheme, scheme,
			kind, schema.GroupVersion{Version: runtime.APIVersionInternal}, subresource, nil)
		if err != nil {
			t.Fatal(err)
		}
		return fields
	}
	status := manager("status")
	created := manager("").UpdateNoErrors(&corev1.Pod{}, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "1", Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "nginx"}}},
	}, "user").(*corev1.Pod)
	start := time.Now().Add(-time.Minute)
	sameAge := cmp.Comparer(func(a, b *metav1.Time) bool { return a.Equal(b) || a.After(start) && b.After(start) })

	random := rand.New(rand.NewPCG(1, 2))
	var owners podOwners
	remembered := 0
	for i := range 1500 {
		old := created.DeepCopy()
		for range 1 + random.IntN(6) {
			for j := range old.ManagedFields {
				old.ManagedFields[j].Time = new(metav1.Unix(random.Int64N(3)+1, 0))
			}
			pod, who := old.DeepCopy(), pick(random, "kubelet", "kubelet", "scheduler")
			editStatus(random, pod, fmt.Sprintf("10.0.%d.%d", i/256, i%256))
			known := len(owners.outcomes)
			got := owners.after(status, old, pod.DeepCopy(), who)
			if len(owners.outcomes) == known && onlyShapedFieldsDiffer(old, pod) {
				remembered++
			}
			want := status.UpdateNoErrors(old, pod, who).(*corev1.Pod)
			if diff := cmp.Diff(want.ManagedFields, got, sameAge); diff != "" {
				t.Fatalf("pod %d, by %s:\n%s\nmanagedFields (-library +ours):\n%s", i, who, cmp.Diff(old.Status, pod.Status), diff)
			}
			old = want
		}
	}
	if remembered < 1500 {
		t.Errorf("only %d answers came from memory", remembered)
	}
}
