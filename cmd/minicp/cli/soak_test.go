package cli

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/minicp-dev/minicp/internal/podstate"
)

var (
	soakRounds = flag.Int("rounds", 3, "how often the soak test kills the cluster")
	soakSeed   = flag.Uint64("seed", 1, "decides after how many writes it does")
)

// ledger sends writes, and records those that the cluster has acknowledged.
type ledger struct {
	mu         sync.Mutex
	configMaps []string
	services   map[string]string // name to cluster IP
}

// write runs several writers, and calls disrupt at the n-th acknowledged write. They go on until they fail, or for a
// short while after that.
func (l *ledger) write(t *testing.T, client kubernetes.Interface, n int, disrupt func()) {
	var (
		writers sync.WaitGroup
		count   int
	)
	for writer := range 4 {
		writers.Go(func() {
			for i := 0; ; i++ {
				meta := metav1.ObjectMeta{GenerateName: "ledger-"}
				var note func()
				if writer == 0 && i < 5 {
					added, err := client.CoreV1().Services("default").Create(t.Context(), &corev1.Service{
						ObjectMeta: meta, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Ports: []corev1.ServicePort{{Port: 80}}},
					}, metav1.CreateOptions{})
					if err != nil {
						return
					}
					note = func() { l.services[added.Name] = added.Spec.ClusterIP }
				} else {
					added, err := client.CoreV1().ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{})
					if err != nil {
						return
					}
					note = func() { l.configMaps = append(l.configMaps, added.Name) }
				}
				l.mu.Lock()
				note()
				count++
				seen := count
				l.mu.Unlock()
				if seen == n {
					disrupt()
				} else if seen > n+200 {
					return
				}
			}
		})
	}
	writers.Wait()
	if count < n {
		t.Fatalf("the writers failed after %d writes, before anything was killed", count)
	}
}

func (l *ledger) check(t *testing.T, client kubernetes.Interface) {
	t.Helper()
	lost := sets.New(l.configMaps...)
	for _, stored := range must(client.CoreV1().ConfigMaps("default").List(t.Context(), metav1.ListOptions{}))(t).Items {
		lost.Delete(stored.Name)
	}
	lost, taken := lost.Union(sets.KeySet(l.services)), sets.New[string]()
	for _, service := range must(client.CoreV1().Services("default").List(t.Context(), metav1.ListOptions{}))(t).Items {
		if l.services[service.Name] == service.Spec.ClusterIP {
			lost.Delete(service.Name)
		}
		own := []string{service.Spec.ClusterIP, fmt.Sprint(service.Spec.Ports[0].NodePort)}
		if taken.HasAny(own...) {
			t.Errorf("service %s shares one of %v", service.Name, own)
		}
		taken.Insert(own...)
	}
	if len(lost) > 0 {
		t.Fatalf("acknowledged writes are lost: %v", sets.List(lost))
	}
}

// converged waits for the workloads of soak.yaml, and returns when the probed pods' readiness last changed.
func converged(t *testing.T, client kubernetes.Interface, image string, members int) (probed string) {
	t.Helper()
	eventually(t, func() string {
		probed = ""
		ready, addresses := map[string]int{}, sets.New[string]()
		for _, pod := range must(client.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{}))(t).Items {
			app := pod.Labels["app"]
			if pod.Status.Phase != corev1.PodRunning || podstate.Ready(&pod) == (pod.Name == "probed-unready") || pod.DeletionTimestamp != nil ||
				app == "web" && pod.Spec.Containers[0].Image != image {
				return fmt.Sprintf("pod %s with image %s is %s: %v", pod.Name, pod.Spec.Containers[0].Image, pod.Status.Phase, pod.Status.Conditions)
			}
			if addresses.Has(pod.Status.PodIP) {
				t.Fatalf("two pods have the address %s", pod.Status.PodIP)
			}
			addresses.Insert(pod.Status.PodIP)
			ready[app]++
			if app == "" {
				probed += fmt.Sprintln(pod.Status.Conditions, pod.Status.ContainerStatuses[0].RestartCount)
			}
		}
		volumes := len(must(client.CoreV1().PersistentVolumes().List(t.Context(), metav1.ListOptions{}))(t).Items)
		if ready["web"] != 12 || ready["db"] != members || volumes != members {
			return fmt.Sprintf("there are %v pods and %d volumes, for %d members", ready, volumes, members)
		}
		return ""
	})
	return probed
}

func setImage(t *testing.T, client kubernetes.Interface, image string) error {
	_, err := client.AppsV1().Deployments("default").Patch(t.Context(), "web", types.StrategicMergePatchType,
		fmt.Appendf(nil, `{"spec": {"template": {"spec": {"containers": [{"name": "web", "image": %q}]}}}}`, image), metav1.PatchOptions{})
	return err
}

func TestSoak(t *testing.T) {
	t.Parallel()
	dir, dice, written := t.TempDir(), rand.New(rand.NewPCG(*soakSeed, 0)), &ledger{services: map[string]string{}}
	p := launch(t, dir, "-f", "testdata/soak.yaml")
	client := p.ready()
	probed := converged(t, client, "web", 3)
	for round := range *soakRounds {
		image, members := fmt.Sprint("web:", round), 4+round
		if err := setImage(t, client, image); err != nil {
			t.Fatal(err)
		}
		must(client.AppsV1().StatefulSets("default").Patch(t.Context(), "db", types.MergePatchType,
			fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, members), metav1.PatchOptions{}))(t)
		written.write(t, client, 1+dice.IntN(60), p.kill)

		p = launch(t, dir)
		client = p.ready()
		written.check(t, client)
		if now := converged(t, client, image, members); now != probed {
			t.Fatalf("in round %d the probed pods went from\n%sto\n%s", round, probed, now)
		}
	}
}

func TestAKillDuringTheFirstStartLeavesADirThatStarts(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"lock", "ca.pem", "etcd/member/snap/db", "etcd/member/wal", "probes.db"} {
		dir := t.TempDir()
		p := launch(t, dir)
		for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(200 * time.Microsecond) {
			if _, err := os.Stat(filepath.Join(dir, "data", file)); err == nil {
				break
			} else if time.Now().After(deadline) {
				t.Fatal(err)
			}
		}
		p.kill()
		p = launch(t, dir)
		if nodes := must(p.ready().CoreV1().Nodes().List(t.Context(), metav1.ListOptions{}))(t); len(nodes.Items) != 3 {
			t.Errorf("killed once %s was there, it has %d nodes", file, len(nodes.Items))
		}
		p.kill()
	}
}
