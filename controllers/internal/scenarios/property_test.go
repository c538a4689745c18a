package scenarios

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/minicp-dev/minicp/controlplane"
)

var seeds = flag.Int("seeds", 3, "how many seeds the property test tries")

// TestWorkloadsKeepTheirPromises throws scaling, updates, pod deletions, conflicts
// and restarts at the workloads, and checks every state that their pods pass through.
func TestWorkloadsKeepTheirPromises(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			s := &storm{t: t, random: rand.New(rand.NewPCG(seed, 0)), dir: t.TempDir()}
			s.start()
			t.Cleanup(func() { must(t, s.cluster.Close()) })
			s.injectConflicts(rand.New(rand.NewPCG(seed, 1)))
			s.subjects = newSubjects(s.random)
			for round := range 6 {
				s.round(round)
			}
		})
	}
}

type storm struct {
	t        *testing.T
	random   *rand.Rand
	dir      string
	cluster  *controlplane.Cluster
	client   kubernetes.Interface
	subjects []*subject

	pods    map[types.UID]*corev1.Pod
	changes watch.Interface
	log     []string
}

func (s *storm) start() {
	var err error
	s.cluster, err = controlplane.Start(s.t.Context(), controlplane.Config{Nodes: nodes, DataDir: s.dir})
	must(s.t, err)
	s.client = kubernetes.NewForConfigOrDie(s.cluster.RESTConfig())
}

func (s *storm) injectConflicts(random *rand.Rand) {
	var mu sync.Mutex
	resources := []string{"pods", "controllerrevisions"}
	for _, owner := range []string{"replicasets", "deployments", "statefulsets", "daemonsets", "jobs"} {
		resources = append(resources, owner, owner+"/status")
	}
	intercept(s.t, s.client, resources, func(*admissionv1.AdmissionRequest) *metav1.Status {
		mu.Lock()
		defer mu.Unlock()
		if random.IntN(8) > 0 {
			return nil
		}
		return &metav1.Status{Code: http.StatusConflict, Reason: metav1.StatusReasonConflict, Message: "injected"}
	})
}

func (s *storm) round(number int) {
	s.log = nil
	s.observe()
	for _, w := range s.subjects {
		w.beginRound(number == 0)
		s.apply(w, "begin")
	}
	s.apply(nil, fmt.Sprintf(jobManifest, number))
	for range 8 {
		switch w, n := s.subjects[s.random.IntN(len(s.subjects))], s.random.IntN(20); {
		case n < 4:
			w.scale(s.random.IntN(8))
			s.apply(w, "scale")
		case n < 14:
			// An ordered set waits for its broken pod to be deleted by hand, as in Kubernetes.
			w.version, w.stuck = s.random.IntN(4), n < 7 && !w.ordered
			s.apply(w, "update")
		case n < 16:
			s.deletePod(w)
		case n < 17:
			s.log = append(s.log, "restart")
			must(s.t, s.cluster.Close())
			s.replay("")
			s.start()
			s.observe()
		default:
			must(s.t, s.cluster.Settle(s.t.Context()))
		}
	}
	for _, w := range s.subjects {
		w.stuck = false
		s.apply(w, "mend")
	}
	// Long enough for any retry that has been put off.
	must(s.t, s.cluster.Advance(s.t.Context(), 5*time.Minute))

	marker := fmt.Sprint("marker-", number)
	s.apply(nil, fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: app, image: app}]}}", marker))
	s.replay(marker)
	for _, w := range s.subjects {
		s.verify(w, w.converged(s.podsOf(w)))
	}
	s.verifyJob(fmt.Sprint("job-", number))
}

func (s *storm) apply(w *subject, text string) {
	if w != nil {
		s.log = append(s.log, fmt.Sprintf("%s %s: replicas %d, version %d, stuck %t", text, w.name, w.replicas, w.version, w.stuck))
		text = w.manifest()
	}
	must(s.t, s.cluster.ApplyYAML(s.t.Context(), text))
}

func (s *storm) deletePod(w *subject) {
	pods := s.client.CoreV1().Pods("default")
	list, err := pods.List(s.t.Context(), metav1.ListOptions{LabelSelector: "app=" + w.name})
	must(s.t, err)
	// Drawn in any case, so that a seed always gives the same steps.
	if pick := s.random.IntN(1000); len(list.Items) > 0 {
		name := list.Items[pick%len(list.Items)].Name
		s.log = append(s.log, "delete "+name)
		w.deleted++
		if err := pods.Delete(s.t.Context(), name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			must(s.t, err)
		}
	}
}

func (s *storm) observe() {
	pods := s.client.CoreV1().Pods("default")
	list, err := pods.List(s.t.Context(), metav1.ListOptions{})
	must(s.t, err)
	s.pods = map[types.UID]*corev1.Pod{}
	for i := range list.Items {
		s.pods[list.Items[i].UID] = &list.Items[i]
	}
	s.changes, err = pods.Watch(s.t.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	must(s.t, err)
}

// replay checks the state after each change, up to the marker pod or else to the end of the watch.
func (s *storm) replay(marker string) {
	defer s.changes.Stop()
	for change := range s.changes.ResultChan() {
		pod, ok := change.Object.(*corev1.Pod)
		if !ok {
			break
		}
		if pod.Name == marker {
			return
		}
		if s.pods[pod.UID] = pod; change.Type == watch.Deleted {
			delete(s.pods, pod.UID)
		}
		for _, w := range s.subjects {
			if pod.Labels["app"] == w.name {
				s.verify(w, w.withinLimits(s.podsOf(w), pod, change.Type == watch.Added))
			}
		}
	}
	if marker != "" {
		s.t.Fatal("the watch of pods ended early")
	}
}

func (s *storm) podsOf(w *subject) (pods []*corev1.Pod) {
	for _, pod := range s.pods {
		if pod.Labels["app"] == w.name {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (s *storm) verify(w *subject, err error) {
	if err != nil {
		for _, pod := range s.podsOf(w) {
			s.t.Logf("%s on %q: %s, %s, deleted at %v", pod.Name, pod.Spec.NodeName, pod.Spec.Containers[0].Image, pod.Status.Phase, pod.DeletionTimestamp)
		}
		s.t.Fatalf("%s (surge %d, unavailable %d): %v, in the round:\n%s", w.name, w.surge, w.unavailable, err, strings.Join(s.log, "\n"))
	}
}

const jobManifest = `
apiVersion: batch/v1
kind: Job
metadata: {name: job-%d}
spec:
  completions: 6
  parallelism: 3
  template: {spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}`

// verifyJob checks that each pod was made and counted exactly once.
func (s *storm) verifyJob(name string) {
	job, err := s.client.BatchV1().Jobs("default").Get(s.t.Context(), name, metav1.GetOptions{})
	must(s.t, err)
	made := 0
	for _, pod := range s.pods {
		if metav1.IsControlledBy(pod, job) {
			made++
		}
	}
	if made != 6 || job.Status.Succeeded != 6 || job.Status.CompletionTime == nil {
		s.t.Fatalf("%s made %d pods for 6 completions, and its status is %+v", name, made, job.Status)
	}
}
