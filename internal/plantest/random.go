package plantest

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// Pick returns one of the choices.
func Pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// ChangePod adds, replaces or deletes one of a dozen pods. The pod has the given words (see Pod) and a random state, node
// and age. It usually belongs to one of the owners. adjust may change it before it is stored.
func ChangePod(random *rand.Rand, now time.Time, pods Store[*corev1.Pod], kind schema.GroupVersionKind, owners []metav1.Object, adjust func(*corev1.Pod), words ...string) {
	name := fmt.Sprint("p", random.IntN(12))
	if random.IntN(5) == 0 {
		pods.Delete(name)
		return
	}
	pod := Pod(fmt.Sprintf("%s @n%d %s %s", name, random.IntN(5), strings.Join(words, " "),
		Pick(random, "", "", "", "", "", "unscheduled", "pending", "unready", "terminating", "succeeded", "failed")))
	pod.CreationTimestamp = metav1.NewTime(now.Add(-time.Duration(random.IntN(40)) * time.Second))
	pod.Status.Conditions[0].LastTransitionTime = metav1.NewTime(now.Add(-time.Duration(random.IntN(10)) * time.Second))
	if random.IntN(30) > 0 {
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(Pick(random, owners...), kind)}
	}
	if random.IntN(30) == 0 {
		pod.Labels["app"] = "other"
	}
	adjust(pod)
	pods.Put(pod)
}

// ApplyClaims stores the pods that a plan of one step updates, as the plans that adopt and release do.
func ApplyClaims(p reconcile.Plan, pods Store[*corev1.Pod]) {
	if len(p.Steps) != 1 {
		return
	}
	for _, write := range p.Steps[0].Writes {
		if pod, ok := write.Object.(*corev1.Pod); ok && write.Verb == reconcile.VerbUpdate {
			pods.Put(pod)
		}
	}
}

// Same ends the test unless two plans have the same transcript and write the same objects.
func Same(t *testing.T, got, want reconcile.Plan, format string, args ...any) {
	t.Helper()
	if got.String() != want.String() {
		t.Fatalf("%s: got\n%s\nwant\n%s", fmt.Sprintf(format, args...), got, want)
	}
	if a, b := Written[kube.Object](got), Written[kube.Object](want); !reflect.DeepEqual(a, b) {
		t.Fatalf("%s: (-want +got)\n%s", fmt.Sprintf(format, args...), cmp.Diff(b, a))
	}
}
