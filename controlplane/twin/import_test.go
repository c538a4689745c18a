package twin_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/controlplane/twin"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/kubeletsim/program"
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	m.Run()
}

// placement has each pod's identity, node, address and state.
func placement(pods []corev1.Pod) (lines []string) {
	for _, pod := range pods {
		lines = append(lines, fmt.Sprint(pod.Namespace, "/", pod.Name, " ", pod.UID, " ", pod.Spec.NodeName, " ", pod.Status.PodIP, " ", pod.Status.Phase, " ", podstate.Ready(&pod)))
	}
	slices.Sort(lines)
	return lines
}

func podsOf(t *testing.T, cp *cptest.Cluster) []corev1.Pod {
	return must(cp.Client().CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})).Items
}

func TestATwinStaysAsItsSourceWas(t *testing.T) {
	t.Parallel()
	var want []corev1.Pod
	for _, obj := range objects(only(productionDump(), "Pod")) {
		var pod corev1.Pod
		equal(t, "decoding", runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &pod), nil)
		want = append(want, pod)
	}
	var shared strings.Builder
	must(controlplane.Dump(t.Context(), sourceOf(productionDump()), &shared, controlplane.DumpOptions{}))
	for name, config := range map[string]controlplane.Config{
		"whole":                {From: sourceOf(productionDump())},
		"dumped again":         {From: sourceOf(shared.String())},
		"as a manifest":        {Manifests: []string{"-"}, Stdin: strings.NewReader(productionDump())},
		"nodes and pods":       {From: sourceOf(only(productionDump(), "Node", "Pod"))},
		"without what is made": {From: sourceOf(only(productionDump(), "Node", "Pod", "Deployment", "StatefulSet", "DaemonSet", "PersistentVolumeClaim"))},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cp := cptest.Start(t, config)
			cp.Advance(time.Hour)
			equal(t, "the pods", placement(podsOf(t, cp)), placement(want))
			var phases []corev1.PersistentVolumeClaimPhase
			for _, claim := range must(cp.Client().CoreV1().PersistentVolumeClaims("").List(t.Context(), metav1.ListOptions{})).Items {
				phases = append(phases, claim.Status.Phase)
			}
			equal(t, "the claims", phases, slices.Repeat([]corev1.PersistentVolumeClaimPhase{corev1.ClaimBound}, 6))
		})
	}
}

// ailing has what a healthy cluster lacks, as a real kubelet and an older Kubernetes write it.
const ailing = `
{apiVersion: v1, kind: Node, metadata: {name: well}, status: {capacity: {cpu: 4, example.com/gpu: 2}, allocatable: {cpu: 4, pods: 9, example.com/gpu: 1}, conditions: [{type: Ready, status: "True"}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: silent}, status: {conditions: [{type: Ready, status: Unknown}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: sick}, status: {conditions: [{type: Ready, status: "False", message: PLEG is not healthy}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: crashing, namespace: shop, ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: w, uid: "1", controller: true}]}
spec: {nodeName: well, containers: [{name: c, image: nginx}]}
status:
  phase: Running
  conditions: [{type: Ready, status: "False"}]
  containerStatuses: [{name: c, image: "docker.io/library/nginx:latest", restartCount: 7, state: {waiting: {reason: CrashLoopBackOff}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: waiting, namespace: shop}
spec: {nodeName: well, containers: [{name: c, image: a, envFrom: [{secretRef: {name: gone}}]}]}
status:
  phase: Pending
  startTime: "2025-01-01T00:00:00Z"
  containerStatuses: [{name: c, image: a, state: {waiting: {reason: CreateContainerConfigError, message: 'secret "gone" not found'}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {serviceAccountName: web, containers: [{name: c, image: a, env: [{name: A, valueFrom: {secretKeyRef: {name: token, key: a}}}]}]}
---
{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: web, namespace: shop}, spec: {maxReplicas: 1, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks:
- {name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: a, name: a}}, rules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}]}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: ebs}, provisioner: ebs.csi.aws.com}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: new, namespace: shop}, spec: {storageClassName: ebs, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: flowcontrol.apiserver.k8s.io/v1beta3, kind: FlowSchema, metadata: {name: old}, spec: {priorityLevelConfiguration: {name: a}, novelty: 1}}
---
{apiVersion: example.com/v1, kind: Gadget, metadata: {name: g}}
`

func TestWhatAilsTheSourceStaysSo(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	cluster := must(controlplane.Start(ctx, controlplane.Config{From: sourceOf(ailing)}))
	equal(t, "the summary", cluster.ImportSummary()[1:], []string{
		"Skipped, as their kind is unknown here: 1 Gadget.",
		"Dropped fields that are unknown here: FlowSchema.spec.novelty.",
		"Switched off: 1 webhook configuration.",
		"Made up, as the source lacks them: 1 Namespace, 1 Secret and 1 ServiceAccount.",
		"Kept without their owners: 1 Pod.",
		"Simulated provisioners: ebs.csi.aws.com.",
		"Held as they were: 3 unhealthy nodes, 2 unready pods and 1 autoscaler.",
	})
	cluster = must(cluster.Restart(ctx))
	defer cluster.Close()
	equal(t, "advancing", cluster.Advance(ctx, time.Hour), nil)

	live := open(t, controlplane.Source{RESTConfig: cluster.RESTConfig()})
	equal(t, "the problems", transcript(must(live.Problems(ctx, "", 1)).Problems), `widget/w Stuck ContainerFailing: container c waits: CrashLoopBackOff
pod/waiting Blocked MissingSecret: secret/gone does not exist
node/sick Stuck NodeNotReady: it is not Ready: PLEG is not healthy
node/silent Stuck NodeNotReady: it is not Ready
`)
	equal(t, "the Deployment", must(live.Explain(ctx, readiness.Ref{Kind: "deploy", Namespace: "shop", Name: "web"})).Answer, "2 of 2 pods are available")
	client := kubernetes.NewForConfigOrDie(cluster.RESTConfig()).CoreV1()
	equal(t, "the healthy GPUs", new(must(client.Nodes().Get(ctx, "well", metav1.GetOptions{})).Status.Allocatable["example.com/gpu"]).Value(), 1)

	equal(t, "starting", errors.Join(cluster.StartNode(ctx, "sick"), cluster.StartNode(ctx, "silent"), client.Pods("shop").Delete(ctx, "crashing", metav1.DeleteOptions{}), cluster.Settle(ctx)), nil)
	equal(t, "what is left", transcript(must(open(t, controlplane.Source{RESTConfig: cluster.RESTConfig()}).Problems(ctx, "", 1)).Problems),
		"pod/waiting Blocked MissingSecret: secret/gone does not exist\n")
}

// roundTripper records the requests to a live source.
type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestALiveSourceIsOnlyReadAndKeepsItsSecrets(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{})
	release := func(value string) {
		cp.ApplyYAML(fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, annotations: {kapp.k14s.io/original: %q}}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: a, env: [{name: A, value: %[1]q}], envFrom: [{secretRef: {name: s}}]}]}}}}`, value))
		cp.Settle()
	}
	cp.ApplyYAML(`
{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {copy: hunter2}}, stringData: {key: hunter2}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {key: private-data}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: v}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: User, name: viewer}]}`)
	release("private-1")
	release("private-2")
	config := cp.RESTConfig()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method != http.MethodGet || strings.HasSuffix(r.URL.Path, "/pods") && r.URL.Query().Get("limit") == "" ||
				strings.Contains(r.URL.Path, "secrets") && !strings.HasPrefix(r.Header.Get("Accept"), "application/json;as=PartialObjectMetadataList") {
				t.Errorf("the source got %s %s", r.Method, r.URL)
			}
			return next.RoundTrip(r)
		})
	})
	for _, options := range []controlplane.DumpOptions{{}, {KeepValues: true, JSON: true}} {
		var dump strings.Builder
		must(controlplane.Dump(t.Context(), controlplane.Source{RESTConfig: config}, &dump, options))
		equal(t, "has the Secret's value", strings.Contains(dump.String(), "hunter2") || strings.Contains(dump.String(), base64.StdEncoding.EncodeToString([]byte("hunter2"))), false)
		equal(t, "has other values", strings.Contains(dump.String(), "private-"), options.KeepValues)
		equal(t, "has a copy in an annotation", strings.Contains(dump.String(), "kapp.k14s.io/original"), false)
		copied := cptest.Start(t, controlplane.Config{From: sourceOf(dump.String())})
		copied.Advance(time.Hour)
		equal(t, "the pods", placement(podsOf(t, copied)), placement(podsOf(t, cp)))
	}
	equal(t, "a drain", must(open(t, controlplane.Source{RESTConfig: config}).DrainEach(t.Context(), nodes())).Summary, "3 of 3 nodes could be drained alone")

	config.Impersonate.UserName = "viewer"
	restricted := must(controlplane.Start(t.Context(), controlplane.Config{From: controlplane.Source{RESTConfig: config}}))
	defer restricted.Close()
	if summary := strings.Join(restricted.ImportSummary(), "\n"); !strings.Contains(summary, "1 StatefulSet") || !strings.Contains(summary, "Not allowed") || !strings.Contains(summary, "only in some namespaces") {
		t.Error(summary)
	}
}

func TestOnlyANewClusterImports(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	equal(t, "closing", must(controlplane.Start(t.Context(), controlplane.Config{DataDir: dir})).Close(), nil)
	if _, err := controlplane.Start(t.Context(), controlplane.Config{DataDir: dir, From: sourceOf(ailing)}); err == nil || !strings.Contains(err.Error(), "holds a cluster already") {
		t.Errorf("got %v", err)
	}
}

func TestClaimsKeepTheirDevicesOnImport(t *testing.T) {
	t.Parallel()
	source := cptest.Start(t, controlplane.Config{NodePools: []controlplane.NodePool{{Name: "gpu", Count: 2, Devices: []controlplane.Devices{{Driver: "gpu.io", Count: 2}}}}})
	source.ApplyYAML(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: gpu}, spec: {spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu.io}}]}}}}` +
		workload("Deployment", "train", 3, "", "resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]"))
	source.Settle()
	copied := cptest.Start(t, controlplane.Config{From: controlplane.Source{RESTConfig: source.RESTConfig()}})
	copied.Advance(time.Minute)
	statuses := func(cp *cptest.Cluster) (all []string) {
		for _, claim := range must(cp.Client().ResourceV1().ResourceClaims("").List(t.Context(), metav1.ListOptions{})).Items {
			all = append(all, fmt.Sprint(claim.Name, &claim.Status))
		}
		return all
	}
	equal(t, "the claims", fmt.Sprint(statuses(copied)), fmt.Sprint(statuses(source)))
	room := must(open(t, controlplane.Source{RESTConfig: copied.RESTConfig()}).Fit(t.Context(), readiness.Ref{Kind: "deploy", Name: "train"})).Fit
	equal(t, "the pods that still fit", room.Without.Pods, 1)
}

func TestRemovedNodesDoNotCountForSpread(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{From: sourceOf(productionDump())})
	zone := metav1.ListOptions{LabelSelector: corev1.LabelTopologyZone + "=eu-1a"}
	equal(t, "removing", cp.Client().CoreV1().Nodes().DeleteCollection(t.Context(), metav1.DeleteOptions{}, zone), nil)
	cp.Advance(time.Minute)
	equal(t, "web's Ready pods", must(cp.Client().AppsV1().Deployments("shop").Get(t.Context(), "web", metav1.GetOptions{})).Status.ReadyReplicas, 24)
}

func TestAWorkloadThatTheDumpLacksIsKnownByItsPods(t *testing.T) {
	t.Parallel()
	partial, api := open(t, sourceOf(only(productionDump(), "Node", "Pod"))), readiness.Ref{Kind: "deploy", Namespace: "shop", Name: "api"}
	equal(t, "the cause", must(partial.Explain(t.Context(), api)).Cause, twin.AntiAffinity)
	equal(t, "the room", must(partial.Fit(t.Context(), api)).Summary, "No more pods of deployment/api fit, even with preemption")
	killed := strings.Replace(ailing, "restartCount: 7,", "restartCount: 7, lastState: {terminated: {exitCode: 137, reason: OOMKilled}},", 1)
	equal(t, "an operator's", must(open(t, sourceOf(killed)).Explain(t.Context(), readiness.Ref{Kind: "widget", Namespace: "shop", Name: "w"})).Answer,
		"container c runs out of memory: OOMKilled, then CrashLoopBackOff")
}

func TestAProgramStartsInAnImportedPodOnlyOnceThatIsReleased(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{From: sourceOf(`{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {nodeName: one, containers: [{name: c, image: app}]},
  status: {phase: Running, containerStatuses: [{name: c, containerID: "containerd://1", ready: true, started: true, state: {running: {startedAt: "2025-01-01T00:00:00Z"}}}]}}`)})
	started := make(chan struct{})
	cp.Run("app", func(ctx context.Context, _ *program.Container) error {
		close(started)
		<-ctx.Done()
		return nil
	})
	pods := cp.Client().CoreV1().Pods("default")
	must(pods.GetLogs("p", &corev1.PodLogOptions{}).DoRaw(t.Context()))
	cp.Settle()
	select {
	case <-started:
		t.Fatal("reading the log has started the program")
	default:
	}
	must(pods.Patch(t.Context(), "p", types.MergePatchType, []byte(`{"metadata":{"annotations":{"import.minicp.dev/frozen":null}}}`), metav1.PatchOptions{}))
	<-started
}
