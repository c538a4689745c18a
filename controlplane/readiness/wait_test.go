package readiness_test

import (
	"context"
	"errors"
	"fmt"
	"go/build"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/mutation"
)

func TestMain(m *testing.M) {
	mutation.Detect(true)
	klog.SetLogger(logr.Discard())
	m.Run()
}

const claimSpec = `accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, config controlplane.Config) (*cptest.Cluster, *readiness.Client) {
	t.Helper()
	cp := cptest.Start(t, config)
	client, err := readiness.New(cp.RESTConfig())
	must(t, err)
	t.Cleanup(client.Close)
	return cp, client
}

// apply takes objects of one line each, and settles after every one.
func apply(cp *cptest.Cluster, objects ...string) {
	for _, object := range objects {
		cp.ApplyYAML("---\n" + object)
		cp.Settle()
	}
}

func object(version, kind, name, body string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\n%s", version, kind, name, body)
}

// podSpec mounts the volume v, if there is one.
func podSpec(more string) string {
	if strings.Contains(more, "volumes: [{name: v,") {
		return `{containers: [{name: app, image: app, volumeMounts: [{name: v, mountPath: /v}]}], ` + more + `}`
	}
	return `{containers: [{name: app, image: app}], ` + more + `}`
}

func pod(name, more string) string { return object("v1", "Pod", name, "spec: "+podSpec(more)) }

func claim(name, more string) string {
	return object("v1", "PersistentVolumeClaim", name, "spec: {"+claimSpec+", "+more+"}")
}

func uses(claim string) string {
	return `volumes: [{name: v, persistentVolumeClaim: {claimName: ` + claim + `}}]`
}

func workload(kind, name, spec, more string) string {
	return object("apps/v1", kind, name, fmt.Sprintf(`spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: %s}, %s}`, name, podSpec(spec), more))
}

func ref(text string) readiness.Ref {
	kind, name, _ := strings.Cut(text, "/")
	return readiness.Ref{Kind: kind, Name: name}
}

// outline gives a diagnosis's state, kinds and root cause.
func outline(d readiness.Diagnosis) string {
	words := []string{string(d.State)}
	for _, finding := range d.Findings {
		words = append(words, finding.Object.Kind)
	}
	return strings.TrimSpace(strings.Join(append(words, string(d.Root().Cause)), " "))
}

func expect(t *testing.T, client *readiness.Client, subject, want string) readiness.Diagnosis {
	t.Helper()
	d, err := client.Diagnose(t.Context(), ref(subject))
	must(t, err)
	if got := outline(d); got != want {
		t.Errorf("%s is %q, want %q:\n%s", subject, got, want, d)
	} else if d.State == readiness.Blocked {
		err := client.Wait(t.Context(), ref(subject), readiness.Options{Grace: -1})
		if blocked, ok := errors.AsType[*readiness.BlockedError](err); !ok || blocked.Cause() != d.Root().Cause {
			t.Errorf("waiting for %s gives %v", subject, err)
		}
	}
	return d
}

func TestCauses(t *testing.T) {
	t.Parallel()
	cp, client := start(t, controlplane.Config{})
	for _, c := range []struct {
		subject, want string
		objects       []string
	}{
		{"deploy/none", "Blocked Deployment NotFound", nil},
		{"node/node-0", "Ready Node", nil},
		{"deployment/fine", "Ready Deployment", []string{workload("Deployment", "fine", "", "replicas: 2")}},
		{"ds/agent", "Ready DaemonSet", []string{workload("DaemonSet", "agent", "", "")}},
		{"Deployment/a", "Blocked Deployment ReplicaSet Pod PersistentVolumeClaim MissingClaim", []string{workload("Deployment", "a", uses("none"), "")}},
		{"sts/b", "Blocked StatefulSet Pod ConfigMap MissingConfigMap", []string{workload("StatefulSet", "b", `volumes: [{name: v, configMap: {name: none}}]`, "")}},
		{"po/c", "Blocked Pod Secret MissingSecret", []string{pod("c", `initContainers: [{name: init, image: app, envFrom: [{secretRef: {name: none}}]}]`)}},
		{"po/optional", "Ready Pod", []string{pod("optional", `volumes: [{name: v, secret: {secretName: none, optional: true}}]`)}},
		{"deployments.apps/d", "Blocked Deployment ReplicaSet ServiceAccount MissingServiceAccount", []string{workload("Deployment", "d", "serviceAccountName: none", "")}},
		{"sts/rejected", "Blocked StatefulSet StatefulSet CreateRefused", []string{workload("StatefulSet", "rejected", "priorityClassName: none", "")}},
		{"pod/e", "Blocked Pod PersistentVolumeClaim ForeignClaim", []string{
			claim("e-v", ""), pod("e", `volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {`+claimSpec+`}}}}]`),
		}},
		{"pod/no-claim", "Blocked Pod ResourceClaim MissingClaim", []string{pod("no-claim", "resourceClaims: [{name: gpu, resourceClaimName: none}]")}},
		{"pod/gpu", "Blocked Pod ResourceClaimTemplate MissingClaim", []string{pod("gpu", "resourceClaims: [{name: gpu, resourceClaimTemplateName: one}]")}},
		{"pod/gpu", "Blocked Pod ResourceClaimTemplate ResourceQuota QuotaExceeded", []string{
			object("v1", "ResourceQuota", "gpus", `spec: {hard: {gpu.deviceclass.resource.k8s.io/devices: "0"}}`),
			object("resource.k8s.io/v1", "ResourceClaimTemplate", "one", "spec: {spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu}}]}}}"),
		}},
		{"pvc/e-v", "Blocked PersistentVolumeClaim NoConsumer", nil},
		{"pvc/f", "Blocked PersistentVolumeClaim StorageClass MissingStorageClass", []string{claim("f", "storageClassName: cloud")}},
		{"pod/f", "Blocked Pod PersistentVolumeClaim StorageClass NoProvisioner", []string{
			object("storage.k8s.io/v1", "StorageClass", "cloud", "provisioner: disk.example.com"), pod("f", uses("f")),
		}},
		{"pvc/f", "Progressing PersistentVolumeClaim", []string{object("storage.k8s.io/v1", "CSIDriver", "disk.example.com", "spec: {}")}},
		{"pvc/g", "Blocked PersistentVolumeClaim NoVolume", []string{claim("g", `storageClassName: ""`)}},
		{"pvc/h", "Blocked PersistentVolumeClaim LostClaim", []string{claim(`h, annotations: {pv.kubernetes.io/bind-completed: "yes"}`, "volumeName: none")}},
		{"pvc/large", "Blocked PersistentVolumeClaim PersistentVolume NoVolume", []string{
			object("v1", "PersistentVolume", "small", `spec: {storageClassName: manual, capacity: {storage: 1Mi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}`),
			claim("large", "storageClassName: manual"),
		}},
		{"pvc/choosy", "Blocked PersistentVolumeClaim ProvisioningFailed", []string{claim("choosy", "selector: {matchLabels: {a: b}}"), pod("choosy", uses("choosy"))}},
		{"pod/i", "Progressing Pod Unschedulable", []string{pod("i", "nodeSelector: {disk: none}")}},
		{"job/j", "Blocked Job Pod JobFailed", []string{object("batch/v1", "Job", "j",
			`spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: app, image: app, command: ["false"]}]}}}`)}},
		{"crd/widgets.example.com", "Ready CustomResourceDefinition", []string{object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com",
			`spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`)}},
		{"widget/w", "Progressing Widget", []string{object("example.com/v1", "Widget", "w", "spec: {}")}},
		{"widget/w", "Ready Widget", []string{object("example.com/v1", "Widget", "w", `status: {conditions: [{type: Ready, status: "True"}]}`)}},
		{"rs/k", "Blocked ReplicaSet ResourceQuota QuotaExceeded", []string{
			object("v1", "ResourceQuota", "few", `spec: {hard: {pods: "1"}}`), workload("ReplicaSet", "k", "", ""),
		}},
	} {
		apply(cp, c.objects...)
		expect(t, client, c.subject, c.want)
	}
	if err := client.Wait(t.Context(), ref("gadget/g"), readiness.Options{}); err == nil || !strings.Contains(err.Error(), `no kind "gadget"`) {
		t.Errorf("an unknown kind gives %v", err)
	}
}

func TestTerminatingLeadsToWhatBlocksDeletion(t *testing.T) {
	t.Parallel()
	cp, client := start(t, controlplane.Config{})
	core := cp.Client().CoreV1()
	apply(cp, claim("data", ""), object("v1", "Namespace", "old", ""), object("v1", "ConfigMap", "kept, namespace: old, finalizers: [example.com/keep]", ""),
		object("batch/v1", "Job", "done", `spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: app, command: ["true"]}], `+uses("data")+`}}}`))
	must(t, core.PersistentVolumeClaims("default").Delete(t.Context(), "data", metav1.DeleteOptions{}))
	must(t, core.Namespaces().Delete(t.Context(), "old", metav1.DeleteOptions{}))
	cp.Settle()
	expect(t, client, "job/done", "Ready Job")
	if d := expect(t, client, "pvc/data", "Blocked PersistentVolumeClaim Pod InUse"); !strings.HasPrefix(d.Root().Object.Name, "done-") {
		t.Errorf("the Job's pod is not named:\n%s", d)
	}
	if d := expect(t, client, "ns/old", "Blocked Namespace ConfigMap Finalizer"); !strings.Contains(d.Root().Message, "example.com/keep") {
		t.Errorf("the finalizer is not named:\n%s", d)
	}
}

func TestGraceLetsAControllerAct(t *testing.T) {
	t.Parallel()
	cp, client := start(t, controlplane.Config{})
	apply(cp, workload("Deployment", "web", `volumes: [{name: v, configMap: {name: late}}]`, "replicas: 2"))
	acted := false
	must(t, client.Wait(t.Context(), ref("deploy/web"), readiness.Options{Grace: time.Hour, Progress: func(d readiness.Diagnosis) {
		if d.State == readiness.Blocked && !acted {
			acted = true
			_, err := cp.Client().CoreV1().ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "late"}}, metav1.CreateOptions{})
			must(t, err)
		}
	}}))
	if !acted {
		t.Error("the Deployment was never blocked")
	}
}

func TestWaitContinuesThroughTransientCauses(t *testing.T) {
	t.Parallel()
	cp, client := start(t, controlplane.Config{Faults: []controlplane.Fault{{Verb: "list", Resource: "secrets", Status: 403}}})
	apply(cp, pod("homeless", "nodeSelector: {disk: none}"), pod("hidden", `volumes: [{name: v, secret: {secretName: none}}]`))
	for subject, want := range map[string]readiness.Cause{"pod/homeless": readiness.Unschedulable, "pod/hidden": readiness.Unreadable} {
		ctx, cancel := context.WithCancel(t.Context())
		err := client.Wait(ctx, ref(subject), readiness.Options{Grace: -1, Progress: func(readiness.Diagnosis) { cancel() }})
		cancel()
		if late, ok := errors.AsType[*readiness.TimeoutError](err); !ok || !errors.Is(err, context.Canceled) || late.Diagnosis.Root().Cause != want {
			t.Errorf("waiting for %s gives %v", subject, err)
		}
	}
}

func TestPackageBringsNoControlPlane(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	must(t, err)
	for _, path := range pkg.Imports {
		if strings.Contains(path, "etcd") || strings.Contains(path, "apiserver") || (strings.Contains(path, "minicp") && !strings.Contains(path, "/minicp/internal/")) {
			t.Errorf("the package imports %s", path)
		}
	}
}

func TestRolloutThatFreesItsOwnQuotaIsNotBlocked(t *testing.T) {
	t.Parallel()
	cp, client := start(t, controlplane.Config{})
	const surge = "replicas: 2, strategy: {rollingUpdate: {maxSurge: 2, maxUnavailable: 0}}"
	apply(cp, object("v1", "ResourceQuota", "few", `spec: {hard: {pods: "3"}}`), workload("Deployment", "web", "", surge),
		workload("Deployment", "web", "readinessGates: [{conditionType: example.com/slow}]", surge))
	expect(t, client, "deploy/web", "Progressing Deployment ReplicaSet ResourceQuota QuotaExceeded")
}

func TestContextEndsAWaitOnAHangingServer(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	}))
	defer server.Close()
	client, err := readiness.New(&rest.Config{Host: server.URL})
	must(t, err)
	if err := client.Wait(ctx, ref("pod/p"), readiness.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("the wait gives %v", err)
	}
}

func TestFailedReadsAreRetried(t *testing.T) {
	t.Parallel()
	cp, client := start(t, controlplane.Config{Faults: []controlplane.Fault{
		{User: "admin", Verb: "list", Resource: "deployments", Status: 500, Times: 1}, {User: "admin", Verb: "list", Resource: "pods", Status: 500, Times: 1},
	}})
	apply(cp, workload("Deployment", "web", uses("none"), ""))
	err := client.Wait(t.Context(), ref("deploy/web"), readiness.Options{Grace: -1})
	if blocked, ok := errors.AsType[*readiness.BlockedError](err); !ok || blocked.Cause() != readiness.MissingClaim {
		t.Errorf("the wait gives %v", err)
	}
}
