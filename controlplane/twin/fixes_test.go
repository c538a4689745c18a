package twin_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/controlplane/twin"
	"github.com/minicp-dev/minicp/scheduler"
)

// small has a pool of two nodes in each of two zones, and a tainted pool of one node.
func small(t *testing.T, manifests string) *cptest.Cluster {
	size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("16Gi")}
	cp := cptest.Start(t, controlplane.Config{Seed: 1, NodePools: []controlplane.NodePool{
		{Name: "main", Count: 2, Capacity: size, Zones: []string{"a", "b"}, Labels: map[string]string{"example.com/tier": "front"}},
		{Name: "batch", Count: 2, Capacity: size, Zones: []string{"c"}, Taints: []corev1.Taint{{Key: "batch", Effect: corev1.TaintEffectNoSchedule}}},
	}})
	cp.ApplyYAML(manifests)
	cp.Settle()
	return cp
}

func workload(kind, name string, replicas int, requests, spec string) string {
	scale := fmt.Sprintf("replicas: %d, ", replicas)
	if kind == "DaemonSet" {
		scale = ""
	}
	return fmt.Sprintf(`
---
{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {%sselector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}},
  spec: {containers: [{name: c, image: a, resources: {requests: {%[4]s}}}], %[5]s}}}}`, kind, name, scale, requests, spec)
}

func TestCausesAndFixes(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		manifests string
		stop      string
		want      string
	}{
		"a misspelled key in a StatefulSet": {manifests: workload("StatefulSet", "db", 2, "", "nodeSelector: {example.com/teir: front}"), want: `
statefulset/db Stuck Selector: no node has the label example.com/teir; did you mean example.com/tier?
  in statefulset/db, change the label example.com/teir to example.com/tier`},
		"a label that no node has": {manifests: workload("Deployment", "web", 1, "", "nodeSelector: {disk: ssd}"), want: `
deployment/web Stuck Selector: no node has the label disk=ssd
  label main-0 with disk=ssd
  in deployment/web, remove disk=ssd from the nodeSelector`},
		"the wrong unit of memory": {manifests: workload("Deployment", "web", 2, "memory: 512Gi", ""), want: `
deployment/web Stuck TooLarge: 512Gi of memory is more than any node has; did you mean 512Mi?
  in deployment/web, change the memory request from 512Gi to 512Mi`},
		"a decimal unit of memory": {manifests: workload("Deployment", "web", 2, "memory: 512G", ""), want: `
deployment/web Stuck TooLarge: 512G of memory is more than any node has; did you mean 512M?
  in deployment/web, change the memory request from 512G to 512M`},
		"a misspelled resource": {manifests: `{apiVersion: v1, kind: Node, metadata: {name: gpu-0}, status: {capacity: {cpu: 4, pods: 9, example.com/gpu: 1}}}` +
			workload("Deployment", "web", 1, "example.com/gpus: 1}, limits: {example.com/gpus: 1", ""), want: `
deployment/web Stuck TooLarge: no node has any example.com/gpus; did you mean example.com/gpu?
  in deployment/web, change the resource example.com/gpus to example.com/gpu`},
		"several nodes, with their DaemonSets": {manifests: workload("DaemonSet", "agent", 0, "cpu: 1", "") + workload("Deployment", "web", 5, "cpu: 2", ""), want: `
deployment/web Stuck Full: main-0 and main-1 are full (2 CPU wanted, at most 1 free)
  add 2 nodes to pool main in a + add 1 node to pool main in b`},
		"a toleration and a node": {manifests: workload("Deployment", "hog", 2, "cpu: 4", "nodeSelector: {minicp.dev/pool: batch}, tolerations: [{operator: Exists}]") +
			workload("Deployment", "web", 1, "cpu: 4", "nodeSelector: {minicp.dev/pool: batch}"), want: `
deployment/web Stuck Taint: it does not tolerate the taint batch:NoSchedule of batch-0 and batch-1
  in deployment/web, tolerate the taint batch:NoSchedule + add 1 node to pool batch in c`},
		"a dead node": {manifests: workload("Deployment", "web", 1, "", "nodeSelector: {topology.kubernetes.io/zone: a}"), stop: "main-0", want: `
deployment/web Stuck NodeNotReady: main-0 is not Ready
  repair main-0, which has the taint node.kubernetes.io/unreachable
  add 1 node to pool main in a
node/main-0 Stuck NodeNotReady: it is not Ready: Kubelet stopped posting node status.`},
		"a volume in a zone without the pool": {manifests: `
{apiVersion: v1, kind: PersistentVolume, metadata: {name: v}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /v},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [c]}]}]}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}` +
			workload("Deployment", "db", 1, "", "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]"), want: `
deployment/db Stuck Volume: its volume is in zone c, which has no main node
  add 1 node to pool main in c`},
		"a class that does not exist": {manifests: `
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}` +
			workload("Deployment", "db", 1, "", "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]"), want: `
deployment/db Blocked MissingStorageClass: storageclass/fast does not exist`},
		"a gate in a Job": {manifests: `{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {restartPolicy: Never, schedulingGates: [{name: queue}], containers: [{name: c, image: a}]}}}}`, want: `
job/j Stuck Gated: it waits for the scheduling gate queue
  remove the pod's scheduling gates`},
		"a typo in a Job": {manifests: `{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {restartPolicy: Never, nodeSelector: {example.com/tier: Front}, containers: [{name: c, image: a}]}}}}`, want: `
job/j Stuck Selector: no node has the label example.com/tier=Front; did you mean front?
  in job/j, change example.com/tier=Front to example.com/tier=front`},
		"devices that are all in use": {manifests: `
{apiVersion: v1, kind: Node, metadata: {name: gpu-0, annotations: {minicp.dev/devices: '[{"driver": "gpu.example.com"}]'}}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: gpu}, spec: {spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu.example.com}}]}}}}` +
			workload("Deployment", "train", 2, "", "resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]"), want: `
deployment/train Stuck DynamicResources: gpu-0 lacks the devices: request r of claim template gpu wants 1 device of class gpu.example.com, 0 available of 1 (gpu-0: in use), held by deployment/train
  add 1 node to pool gpu`},
		"devices of a real driver, beside others that do not match": {manifests: `
{apiVersion: v1, kind: Node, metadata: {name: gpu-0}}
---
{apiVersion: v1, kind: Node, metadata: {name: nic-0, annotations: {minicp.dev/devices: '[{"driver": "nic.example.com"}]'}}}
---
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}, spec: {selectors: [{cel: {expression: "device.driver == 'gpu.io'"}}]}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: s}, spec: {driver: gpu.io, nodeName: gpu-0, pool: {name: gpu-0, resourceSliceCount: 1}, devices: [{name: d}]}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: gpu}, spec: {spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu}}]}}}}` +
			workload("Deployment", "train", 3, "", "resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]"), want: `
deployment/train Stuck DynamicResources: gpu-0 lacks the devices: request r of claim template gpu wants 1 device of class gpu, 0 available of 1 (d: in use), held by deployment/train
  add 2 nodes to pool gpu`},
		"a typo in a claim template's name": {manifests: `
{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: one-gpu}, spec: {spec: {}}}` +
			workload("Deployment", "train", 1, "", "resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpus}]"), want: `
deployment/train Blocked MissingClaim: its resourceclaimtemplate one-gpus does not exist; did you mean one-gpu?`},
		"a missing account": {manifests: workload("Deployment", "web", 1, "", "serviceAccountName: nobody"), want: `
deployment/web Blocked MissingServiceAccount: serviceaccount/nobody does not exist`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cp := small(t, test.manifests)
			if test.stop != "" {
				cp.Node(test.stop).Stop()
				cp.Advance(2 * time.Minute)
				equal(t, "deleting", cp.Client().CoreV1().Pods("default").DeleteCollection(t.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}), nil)
				cp.Settle()
			}
			report := must(open(t, controlplane.Source{RESTConfig: cp.RESTConfig()}).Problems(t.Context(), "", twin.MaxFixes))
			equal(t, "the problems", "\n"+transcript(report.Problems), test.want+"\n")
		})
	}
}

func TestApplyAndFitMeetQuotas(t *testing.T) {
	t.Parallel()
	cp := small(t, `{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {pods: 5}}}`+workload("Deployment", "web", 2, "cpu: 100m", ""))
	live := open(t, controlplane.Source{RESTConfig: cp.RESTConfig()})
	limit := must(live.Fit(t.Context(), readiness.Ref{Kind: "deploy", Name: "web"})).Fit.Without
	equal(t, "the limit", fmt.Sprint(limit.Pods, " ", limit.Cause), "3 QuotaExceeded")
	result := must(live.Apply(t.Context(), objects(workload("Deployment", "web", 9, "cpu: 100m", "")+"\n---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}"), ""))
	equal(t, "the harm", fmt.Sprint(harms(result.Impact), " ", result.Harmed[0].Cause, result.Notes), " [web 5/9] QuotaExceeded[No operator runs, so these kinds were left out: Widget.]")
}

func TestApplyNeedsSecretsAndConfigMaps(t *testing.T) {
	t.Parallel()
	cp := small(t, `{apiVersion: v1, kind: Secret, metadata: {name: old}}`)
	var dump strings.Builder
	must(controlplane.Dump(t.Context(), controlplane.Source{RESTConfig: cp.RESTConfig()}, &dump, controlplane.DumpOptions{}))
	live, whole, partial := open(t, controlplane.Source{RESTConfig: cp.RESTConfig()}), open(t, sourceOf(dump.String())), open(t, sourceOf(only(dump.String(), "Node")))
	web := workload("Deployment", "web", 1, "", "volumes: [{name: a, secret: {secretName: old}}, {name: b, configMap: {name: new}}, {name: c, secret: {secretName: x, optional: true}}]")
	const needs, assumed = "needs configmap/new, which neither the manifests nor the cluster has", "Taken to exist, though neither the manifests nor the source shows them: "
	for name, test := range map[string]struct {
		source     *twin.Twin
		more, want string
	}{
		"live":           {live, "", "Blocked: " + needs},
		"a whole dump":   {whole, "", "Blocked: " + needs},
		"a partial dump": {partial, "", "Safe: " + assumed + "configmap/new and secret/old."},
		"in the chart":   {live, `{apiVersion: v1, kind: ConfigMap, metadata: {name: new}}`, "Safe: "},
		"an operator's":  {live, `{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}`, "Safe: " + assumed + "configmap/new."},
	} {
		result := must(test.source.Apply(t.Context(), objects(test.more+web), ""))
		got := string(result.Verdict) + ": "
		for _, refusal := range result.Blocked {
			got += refusal.Message
		}
		got += strings.Join(slices.DeleteFunc(result.Notes, func(note string) bool { return !strings.HasPrefix(note, assumed) }), "")
		equal(t, name, got, test.want)
	}
	equal(t, "the explanation", must(whole.ExplainManifest(t.Context(), objects(web), "")).Answer, "it "+needs)
}

func TestSlowAndGatedPodsAreNotStranded(t *testing.T) {
	t.Parallel()
	container := func(manifest, fields string) string {
		return strings.Replace(manifest, "image: a,", "image: a, "+fields+",", 1)
	}
	for name, manifest := range map[string]string{
		"a readiness gate": workload("Deployment", "web", 2, "", "readinessGates: [{conditionType: example.com/balancer}]"),
		"a late probe":     container(workload("Deployment", "web", 2, "", ""), "readinessProbe: {tcpSocket: {port: 80}, initialDelaySeconds: 500}"),
		"a long stop":      container(workload("StatefulSet", "web", 2, "", "terminationGracePeriodSeconds: 3600"), "lifecycle: {preStop: {sleep: {seconds: 1800}}}"),
		"minReadySeconds":  strings.Replace(workload("StatefulSet", "web", 2, "", ""), "replicas:", "minReadySeconds: 1800, replicas:", 1),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cp := small(t, manifest)
			cp.Advance(time.Hour + time.Minute)
			live := open(t, controlplane.Source{RESTConfig: cp.RESTConfig()})
			equal(t, "the drain", must(live.Drain(t.Context(), nodes("main-0"))).Summary, "Draining main-0 is safe, with 1 pod replaced")
			release := objects(strings.Replace(manifest, "image: a", "image: b", 1))
			equal(t, "the release", must(live.Apply(t.Context(), release, "")).Summary, "Applying 1 object is safe, with 1 rollout completed")
		})
	}
}

func TestWhatIsNotCalledReady(t *testing.T) {
	t.Parallel()
	cp := small(t, `{apiVersion: v1, kind: Node, metadata: {name: closed}, spec: {unschedulable: true}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: gpu}, spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu}}]}}}`+
		workload("Deployment", "huge", 1, "cpu: 33", ""))
	live, waiter := open(t, controlplane.Source{RESTConfig: cp.RESTConfig()}), must(readiness.New(cp.RESTConfig()))
	defer waiter.Close()
	for name, want := range map[string][2]readiness.State{
		"node/closed": {readiness.Restricted, readiness.Ready}, "resourceclaim/gpu": {readiness.Blocked, readiness.Blocked}, "deploy/huge": {readiness.Stuck, readiness.Progressing},
	} {
		ref := must(readiness.ParseRef("", name))
		equal(t, name+" to explain and to wait", [2]readiness.State{must(live.Explain(t.Context(), ref)).State, must(waiter.Diagnose(t.Context(), ref)).State}, want)
	}
}

func TestAnExtenderIsNeverAskedToBind(t *testing.T) {
	t.Parallel()
	extender := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the extender got %s", r.URL) }))
	defer extender.Close()
	config := &configv1.KubeSchedulerConfiguration{Extenders: []configv1.Extender{{URLPrefix: extender.URL, BindVerb: "bind"}}}
	production := must(twin.New(sourceOf(productionDump()), twin.Options{Scheduler: scheduler.Config{Configuration: config}}))
	defer production.Close()
	equal(t, "the verdict", must(production.Drain(t.Context(), nodes("system-0"))).Verdict, twin.Safe)
}
