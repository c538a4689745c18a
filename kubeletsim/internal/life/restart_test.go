package life

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

const seeds = 150

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// randomPod starts a pod with every sort of container, probe and behaviour.
func randomPod(seed uint64) (*kubelet, *rand.Rand) {
	r, notes := rand.New(rand.NewPCG(seed, 0)), annotations{}
	duration := func() string { return (time.Duration(r.IntN(40_000)) * time.Millisecond).String() }
	container := func(name, extra string, probes bool) string {
		for _, setting := range [][2]string{
			{"run-for", duration()}, {"start-delay", duration()}, {"stop-delay", duration()},
			{"exit-code", pick(r, "0", "1", "1,1,0", "oom")}, {"image-pull", pick(r, "fail", duration(), duration())},
		} {
			if r.IntN(4) == 0 {
				notes[setting[0]+"."+name] = setting[1]
			}
		}
		for _, kind := range []string{"startup", "readiness", "liveness"} {
			if probes && r.IntN(2) == 0 {
				extra += fmt.Sprintf(", %sProbe: {tcpSocket: {port: 1}, initialDelaySeconds: %d, periodSeconds: %d, failureThreshold: %d, successThreshold: %d}",
					kind, r.IntN(5), 1+r.IntN(9), 1+r.IntN(4), 1+r.IntN(3))
				notes[kind+"-probe."+name] = fmt.Sprintf("%s:%s,%s:%s,%s",
					pick(r, "pass", "fail"), duration(), pick(r, "pass", "fail"), duration(), pick(r, "pass", "fail"))
			}
		}
		return fmt.Sprintf("{name: %s, image: x%s}", name, extra)
	}
	inits := []string{container("i", "", false), container("s", ", restartPolicy: Always", true)}
	spec := fmt.Sprintf("{restartPolicy: %s, initContainers: [%s], containers: [%s, %s]}", pick(r, "Always", "OnFailure", "Never"),
		pick(r, "", inits[0], inits[1], inits[1]+","+inits[0]), container("a", "", true), container("b", "", true))
	return newKubelet(notes, spec), r
}

// live runs a pod until well after its deletion, and calls disturb at random times.
func live(seed uint64, disturb func(*kubelet)) *kubelet {
	k, r := randomPod(seed)
	deletion := time.Duration(r.IntN(600)) * time.Second
	moments := []time.Duration{deletion}
	for range 12 {
		// Probes run on whole seconds.
		moments = append(moments, time.Duration(r.IntN(120))*time.Second+pick(r, 0, time.Duration(r.IntN(1e9))))
	}
	slices.Sort(moments)
	for _, moment := range moments {
		if k.until(moment); moment == deletion {
			k.at(moment, deleted)
		}
		disturb(k)
	}
	k.until(15 * time.Minute)
	return k
}

func TestRestartsLeaveTheSameHistory(t *testing.T) {
	for seed := range uint64(seeds) {
		steady, restarted := live(seed, func(*kubelet) {}), live(seed, func(k *kubelet) { k.restart(0) })
		if diff := cmp.Diff(steady.lines, restarted.lines) + cmp.Diff(steady.statuses, restarted.statuses) + cmp.Diff(steady.events, restarted.events); diff != "" {
			t.Fatalf("seed %d (-steady +restarted):\n%s", seed, diff)
		}
		if phase := steady.in.Pod.Status.Phase; phase != corev1.PodSucceeded && phase != corev1.PodFailed {
			t.Fatalf("seed %d: a deleted pod ends %s", seed, phase)
		}
	}
}

// Without its checkpoint, a kubelet knows times only to the second. So this test uses pods whose containers do not exit
// by themselves.
func TestLostCheckpointChangesNoReadiness(t *testing.T) {
	checked := 0
	for seed := range uint64(seeds) {
		live(seed, func(k *kubelet) {
			if k.in.Pod.Status.Phase != corev1.PodRunning || slices.ContainsFunc(slices.Collect(maps.Values(k.in.Checkpoint.Containers)),
				func(m ContainerCheckpoint) bool { return !m.Next.IsZero() }) {
				return
			}
			written := len(k.lines)
			k.in.Checkpoint = Checkpoint{}
			if k.restart(0); len(k.lines) != written {
				t.Fatalf("seed %d: losing the memory changed the status:\n%q", seed, k.lines[written-1:])
			}
			checked++
		})
	}
	if checked < seeds {
		t.Errorf("only %d moments were checked", checked)
	}
}

func TestReplacedContainerInheritsNothing(t *testing.T) {
	k := newKubelet(annotations{"readiness-probe": "pass:5s,fail"}, probed)
	k.until(25 * time.Second)
	if streak := k.in.Checkpoint.Containers["a"].Readiness.Streak; streak != 2 {
		t.Fatalf("the streak is %d, want 2", streak)
	}
	k.in.Pod.Status.ContainerStatuses[0].RestartCount++
	if k.restart(0); k.in.Checkpoint.Containers["a"].Readiness.Streak != 0 {
		t.Errorf("the next attempt has %+v", k.in.Checkpoint.Containers["a"])
	}
}
