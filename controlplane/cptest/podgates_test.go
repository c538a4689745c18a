package cptest_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/kubeletsim/program"
)

func podGates() []gateCase {
	const owned = `configMap: {name: kube-root-ca.crt, defaultUser: 7, items: [{key: ca.crt, path: a}, {key: ca.crt, path: b, user: 8}]}`
	return []gateCase{
		{features.AllowServiceExternalIPs, 37, externalIP, "false", "true"},
		{features.AtomicWriteVolumeUserFields, 37, inVolume(owned, "", "echo $(stat -L -c %u /v/a /v/b)"), "0 0", "7 8"},
		{features.ChangeContainerStatusOnKubeletRestart, 37, readyAfterRestart, "true", "false"},
		{features.ContainerStopSignals, 37, stopped(`trap "exit 3" TERM; trap "exit 4" USR1; sleep 1000 & wait`), "3", "4 SIGUSR1"},
		{features.ContainerStopSignals, 37, stopped(`sleep 1000`), "143", "138 SIGUSR1"},
		{features.DRAOptionalNodeOperations, 37, skippedNodeOperations, "[]", "[*]"},
		{features.EmptyDirVolumeMode, 37, inVolume("emptyDir: {mode: 01750}", "", "stat -c %a /v"), "777", "1750"},
		{features.ExecProbeTimeout, 34, slowProbe, "true", "false"},
		{features.ExtendWebSocketsToKubelet, 37, declares("ExtendWebSocketsToKubelet"), "false", "true"},
		{features.GRPCContainerProbeTLS, 37, probed(serveGRPCOverTLS, "grpc: {port: 80, mode: TLS}"), "false", "true"},
		{features.GitRepoVolumeDriver, 34, gitRepo, "Pending", "Running"},
		{features.H2CContainerProbe, 37, probed(serveOnlyH2C, "httpGet: {port: 80, protocol: HTTP2}"), "false", "true"},
		{features.ImageVolumeWithDigest, 37, imageDigest, "", "sha256:3a6eb0790f39ac87c94f3856b2dd2c5d110e6811602261a9a923d3bb23adc8b7"},
		{features.InPlacePodVerticalScalingMemoryBackedVolumes, 37, resizedVolume, "1", "0"},
		{
			features.KubeletEnsureSecretPulledImages, 34, pulledEvent,
			`Container image "app:1" already present on machine`, `Container image "app:1" already present on machine and can be accessed by the pod`,
		},
		{
			features.VolumeBindMountOptions, 37,
			inVolume("emptyDir: {}", "bindMountOptions: [noexec]", "echo true > /v/x; chmod +x /v/x; /v/x 2>/dev/null; echo $? $(mount | grep /v.type)"),
			"0 ext4 on /v type ext4 (rw)", "126 ext4 on /v type ext4 (rw,noexec)",
		},
	}
}

// createPod creates the pod p, with further fields for it and for its container.
func createPod(cp *cptest.Cluster, spec, container string) {
	cp.ApplyYAML(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: p, labels: {app: p}}, spec: {containers: [{name: c, image: "app:1", %s}], %s}}`, container, spec))
	cp.Settle()
}

func externalIP(t *testing.T, cp *cptest.Cluster) string {
	cp.Run("app*", nameServer)
	createPod(cp, "", "")
	cp.ApplyYAML(`{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {selector: {app: p}, externalIPs: [192.0.2.10], ports: [{port: 80, targetPort: 8080}]}}`)
	cp.Settle()
	service := value(cp.Client().CoreV1().Services("default").Get(t.Context(), "s", metav1.GetOptions{}))
	if len(service.Spec.ExternalIPs) != 1 || get(cp, "http://s") != "p" {
		t.Errorf("the gate should change neither the Service nor its cluster IP: %v", service.Spec)
	}
	return fmt.Sprint(get(cp, "http://192.0.2.10") == "p")
}

// inVolume returns the output of a script that has a volume at /v.
func inVolume(source, mount, script string) func(*testing.T, *cptest.Cluster) string {
	return func(t *testing.T, cp *cptest.Cluster) string {
		createPod(cp, "volumes: [{name: v, "+source+"}]", "volumeMounts: [{name: v, mountPath: /v, "+mount+"}]")
		output, _ := execIn(t, cp, true, "p", "", "sh", "-c", script)
		return output
	}
}

// readyAfterRestart gives the readiness in the first change to a ready pod since its kubelet restarted.
func readyAfterRestart(t *testing.T, cp *cptest.Cluster) string {
	createPod(cp, "", "readinessProbe: {tcpSocket: {port: 80}}")
	pods := cp.Client().CoreV1().Pods("default")
	changes := value(pods.Watch(t.Context(), metav1.ListOptions{ResourceVersion: cptest.Await(cp, "pod/p", podstate.Ready).ResourceVersion}))
	defer changes.Stop()
	cp.Node("node-0").Restart()
	cp.Settle()
	value(pods.Patch(t.Context(), "p", types.MergePatchType, []byte(`{"metadata": {"labels": {"restarted": "yes"}}}`), metav1.PatchOptions{}))
	first := <-changes.ResultChan()
	return fmt.Sprint(first.Type == watch.Modified && podstate.Ready(first.Object.(*corev1.Pod)))
}

// stopped gives a script's exit code and reported stop signal, when its pod's deadline has stopped it.
func stopped(script string) func(*testing.T, *cptest.Cluster) string {
	return func(_ *testing.T, cp *cptest.Cluster) string {
		createPod(cp, "os: {name: linux}, restartPolicy: Never, activeDeadlineSeconds: 60", fmt.Sprintf("command: [sh, -c, %q], lifecycle: {stopSignal: SIGUSR1}", script))
		cp.Advance(2 * time.Minute)
		return fmt.Sprint(awaitExit(cp, "p").ExitCode, " ", ptr.Deref(podNow(cp, "p").Status.ContainerStatuses[0].StopSignal, ""))
	}
}

func skippedNodeOperations(_ *testing.T, cp *cptest.Cluster) string {
	cp.ApplyYAML(`
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: any}, spec: {}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: s},
 spec: {driver: example.com, allNodes: true, pool: {name: p, resourceSliceCount: 1}, skipNodeOperations: ["*"], devices: [{name: d}]}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: c}, spec: {devices: {requests: [{name: r, exactly: {deviceClassName: any}}]}}}`)
	createPod(cp, "resourceClaims: [{name: c, resourceClaimName: c}]", "")
	claim := cptest.Await(cp, "resourceclaim/c", func(claim *resourcev1.ResourceClaim) bool { return claim.Status.Allocation != nil })
	return fmt.Sprint(claim.Status.Allocation.Devices.Results[0].SkipNodeOperations)
}

func slowProbe(_ *testing.T, cp *cptest.Cluster) string {
	createPod(cp, "", `readinessProbe: {exec: {command: [sleep, "3"]}}`)
	cp.Advance(time.Minute)
	return fmt.Sprint(podstate.Ready(podNow(cp, "p")))
}

func declares(feature string) func(*testing.T, *cptest.Cluster) string {
	return func(_ *testing.T, cp *cptest.Cluster) string {
		return fmt.Sprint(slices.Contains(cptest.Await(cp, "node/node-0", func(*corev1.Node) bool { return true }).Status.DeclaredFeatures, feature))
	}
}

// probed tells whether a program passes a readiness probe.
func probed(serve program.Func, probe string) func(*testing.T, *cptest.Cluster) string {
	return func(_ *testing.T, cp *cptest.Cluster) string {
		cp.Run("app*", serve)
		createPod(cp, "", "readinessProbe: {timeoutSeconds: 9, "+probe+"}")
		cp.Advance(time.Minute)
		return fmt.Sprint(podstate.Ready(podNow(cp, "p")))
	}
}

func serveGRPCOverTLS(ctx context.Context, c *program.Container) error {
	listener := value(c.Listen("tcp", ":80"))
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(selfSigned())))
	healthv1.RegisterHealthServer(server, health.NewServer())
	defer context.AfterFunc(ctx, server.Stop)()
	return server.Serve(listener)
}

func serveOnlyH2C(ctx context.Context, c *program.Container) error {
	server := &http.Server{Protocols: &http.Protocols{}, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })}
	server.Protocols.SetUnencryptedHTTP2(true)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return server.Serve(value(c.Listen("tcp", ":80")))
}

func gitRepo(_ *testing.T, cp *cptest.Cluster) string {
	createPod(cp, "volumes: [{name: v, gitRepo: {repository: r}}]", "volumeMounts: [{name: v, mountPath: /v}]")
	return string(podNow(cp, "p").Status.Phase)
}

func imageDigest(_ *testing.T, cp *cptest.Cluster) string {
	createPod(cp, "volumes: [{name: v, image: {reference: data}}]", "volumeMounts: [{name: v, mountPath: /v}]")
	if status := podNow(cp, "p").Status.ContainerStatuses[0].VolumeMounts[0].VolumeStatus; status != nil {
		return status.Image.ImageRef
	}
	return ""
}

// resizedVolume gives the exit code of a write that fits only in the volume's new size.
func resizedVolume(t *testing.T, cp *cptest.Cluster) string {
	createPod(cp, "volumes: [{name: v, emptyDir: {medium: Memory, sizeLimit: 1Ki}}]", "volumeMounts: [{name: v, mountPath: /v}]")
	const write = "head -c 4096 /dev/zero > /v/x"
	if _, code := execIn(t, cp, true, "p", "", "sh", "-c", write); code == 0 {
		t.Error("the write fits in the old size")
	}
	patch := []byte(`{"spec": {"volumes": [{"name": "v", "emptyDir": {"sizeLimit": "1Mi"}}]}}`)
	// With the gate off, the patch has no effect.
	_, _ = cp.Client().CoreV1().Pods("default").Patch(t.Context(), "p", types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "resize")
	_, code := execIn(t, cp, true, "p", "", "sh", "-c", write)
	return fmt.Sprint(code)
}

func pulledEvent(t *testing.T, cp *cptest.Cluster) string {
	createPod(cp, "", "")
	return value(cp.Client().CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=Pulled"})).Items[0].Message
}
