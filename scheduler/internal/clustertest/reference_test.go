package clustertest

import (
	"cmp"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/minicp-dev/minicp/scheduler"
	"github.com/minicp-dev/minicp/scheduler/explain"
	"github.com/minicp-dev/minicp/scheduler/internal/scenario"
)

var (
	kubeScheduler  = flag.String("kube-scheduler", "", "Kubernetes' own scheduler, to compare with")
	version        = flag.String("kubernetes-version", "", "the version to serve, which should be that of -kube-scheduler")
	referenceSeeds = flag.Int("reference-seeds", 20, "how many clusters to compare on")
)

// TestAgainstKubeScheduler runs kube-scheduler on a generated cluster and gives it one
// pod after another, each of which minicp has first explained. An extender shows
// the nodes that kube-scheduler found feasible, and its victims on every candidate.
func TestAgainstKubeScheduler(t *testing.T) {
	if *kubeScheduler == "" {
		t.Skip("needs -kube-scheduler: see make compare-scheduler")
	}
	outcomes := map[string]int{}
	for seed := range uint64(*referenceSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c, g := start(t, scheduler.Config{}), scenario.New(seed)
			placed := c.populate(g)
			recordingExtender := c.startReference("[]")
			for range 40 {
				pod := g.Pod(4)
				if g.OneIn(4) {
					useClaim(g, pod)
				}
				outcomes[c.compare(recordingExtender, pod, func(*corev1.Pod) {})]++
				c.restore(placed)
			}
		})
	}
	t.Logf("pods compared: %v", outcomes)
}

// recordingExtender keeps what kube-scheduler first told its extender about each pod.
type recordingExtender struct {
	mu         sync.Mutex
	feasible   map[types.UID][]string
	candidates map[types.UID]map[string]*extenderv1.MetaVictims
}

func (c *cluster) startReference(pluginConfig string) *recordingExtender {
	w := &recordingExtender{feasible: map[types.UID][]string{}, candidates: map[types.UID]map[string]*extenderv1.MetaVictims{}}
	mux := http.NewServeMux()
	serve(mux, "filter", func(args extenderv1.ExtenderArgs) extenderv1.ExtenderFilterResult {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.feasible[args.Pod.UID] == nil && w.candidates[args.Pod.UID] == nil {
			w.feasible[args.Pod.UID] = slices.Sorted(slices.Values(*args.NodeNames))
		}
		if waitsForVolume(args.Pod) {
			args.NodeNames = &[]string{} // no binder would answer
		}
		return extenderv1.ExtenderFilterResult{NodeNames: args.NodeNames}
	})
	serve(mux, "preempt", func(args extenderv1.ExtenderPreemptionArgs) extenderv1.ExtenderPreemptionResult {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.candidates[args.Pod.UID] == nil {
			w.candidates[args.Pod.UID] = args.NodeNameToMetaVictims
		}
		return extenderv1.ExtenderPreemptionResult{NodeNameToMetaVictims: args.NodeNameToMetaVictims}
	})
	server := httptest.NewServer(mux)
	c.t.Cleanup(server.Close)

	dir, access := c.t.TempDir(), c.RESTConfig()
	kubeconfig, config := filepath.Join(dir, "kubeconfig"), filepath.Join(dir, "config.yaml")
	check(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{"c": {Server: access.Host, CertificateAuthorityData: access.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"c": {ClientCertificateData: access.CertData, ClientKeyData: access.KeyData}},
		Contexts:  map[string]*clientcmdapi.Context{"c": {Cluster: "c", AuthInfo: "c"}}, CurrentContext: "c",
	}, kubeconfig))
	check(os.WriteFile(config, fmt.Appendf(nil, `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q, qps: 5000, burst: 5000}
leaderElection: {leaderElect: false}
profiles: [{schedulerName: reference, pluginConfig: %s}]
extenders: [{urlPrefix: %q, filterVerb: filter, preemptVerb: preempt, nodeCacheCapable: true}]`, kubeconfig, pluginConfig, server.URL), 0o600))
	// Evicting in line decides the same, and leaves no preemptor waiting for the periodic flush.
	command := exec.CommandContext(c.t.Context(), *kubeScheduler, "--config", config, "--secure-port=0", "--feature-gates=SchedulerAsyncPreemption=false")
	var log strings.Builder
	command.Stderr = &log
	check(command.Start())
	c.t.Cleanup(func() {
		if err := command.Wait(); c.t.Failed() {
			c.t.Logf("kube-scheduler: %v\n%s", err, log.String()[max(0, log.Len()-1500):])
		}
	})
	return w
}

// decided waits until kube-scheduler has bound the pod, or has given up. Its first
// choice is the node that it nominated, if any: evictions there may open another.
func (c *cluster) decided(pod *corev1.Pod) (_ *corev1.Pod, firstChoice string) {
	changes := must(c.core.Pods(pod.Namespace).Watch(c.t.Context(), metav1.ListOptions{
		FieldSelector: "metadata.name=" + pod.Name, ResourceVersion: pod.ResourceVersion, TimeoutSeconds: new(int64(60)),
	}))
	defer changes.Stop()
	for change := range changes.ResultChan() {
		pod := change.Object.(*corev1.Pod)
		firstChoice = cmp.Or(firstChoice, pod.Status.NominatedNodeName, pod.Spec.NodeName)
		if pod.Spec.NodeName != "" || message(pod) != "" && pod.Status.NominatedNodeName == "" {
			return pod, firstChoice
		}
	}
	c.t.Fatalf("kube-scheduler has not decided on %s: %+v", pod.Name, must(c.core.Pods(pod.Namespace).Get(c.t.Context(), pod.Name, metav1.GetOptions{})).Status)
	return nil, ""
}

// compare shows kube-scheduler's result to inspect, before it deletes the pod.
func (c *cluster) compare(w *recordingExtender, pod *corev1.Pod, inspect func(theirs *corev1.Pod)) (outcome string) {
	pod.UID = ""
	ours := c.ExplainNew(pod)
	pod.Spec.SchedulerName = "reference"
	theirs, choice := c.decided(must(c.core.Pods(pod.Namespace).Create(c.t.Context(), pod, metav1.CreateOptions{})))
	inspect(theirs)
	check(c.core.Pods(pod.Namespace).Delete(c.t.Context(), pod.Name, metav1.DeleteOptions{}))
	w.mu.Lock()
	defer w.mu.Unlock()

	var feasible []string
	ourVictims, theirVictims := map[string][]string{}, map[string][]string{}
	for _, node := range ours.Nodes {
		if node.Fits {
			feasible = append(feasible, node.Name)
		} else if node.Preemption != nil {
			for _, victim := range node.Preemption.Victims {
				ourVictims[node.Name] = append(ourVictims[node.Name], string(victim.UID))
			}
			slices.Sort(ourVictims[node.Name])
		}
	}
	for node, victims := range w.candidates[theirs.UID] {
		for _, victim := range victims.Pods {
			theirVictims[node] = append(theirVictims[node], victim.UID)
		}
		slices.Sort(theirVictims[node])
	}
	slices.Sort(feasible)
	equal(c.t, pod.Name+"'s feasible nodes", fmt.Sprint(feasible), fmt.Sprint(w.feasible[theirs.UID]))
	equal(c.t, pod.Name+"'s victims", fmt.Sprint(ourVictims), fmt.Sprint(theirVictims))
	switch node := ours.On(choice); {
	case node == nil && len(feasible) > 0:
		return "feasible only"
	case node == nil:
		equal(c.t, pod.Name+"'s message", ours.Message, message(theirs))
		return "unschedulable"
	case node.Fits:
		equal(c.t, fmt.Sprintf("the score of %s's node (%v, %v)", pod.Name, *node, ours.Nodes[0]), node.Score, ours.Nodes[0].Score)
		return "placed"
	case node.Preemption == nil || node.Preemption.Verdict != explain.Chosen && node.Preemption.Verdict != explain.Tied:
		c.t.Errorf("%s preempted on %s, where minicp has %+v", pod.Name, node.Name, node.Preemption)
	}
	return "preempting"
}
