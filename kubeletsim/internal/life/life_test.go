package life

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

const (
	app    = `containers: [{name: a, image: x}]`
	probe  = `{tcpSocket: {port: 1}, periodSeconds: 10, failureThreshold: 3, successThreshold: 1`
	probed = `containers: [{name: a, image: x, readinessProbe: ` + probe + `}}]`
	second = time.Second
)

type annotations = map[string]string

func TestTranscripts(t *testing.T) {
	for name, c := range map[string]struct {
		annotations annotations
		spec        string
		then        func(*kubelet)
		want        string
	}{
		"a plain pod is one write up and one down": {nil, app, func(k *kubelet) { k.at(time.Hour, deleted) }, `
			0s Running Ready a:running
			1h0m0s Succeeded a:Completed(0)`},
		"work runs for its time": {annotations{"run-for": "10s"}, app + "\nrestartPolicy: Never", nil, `
			0s Running Ready a:running
			10s Succeeded a:Completed(0)`},
		"work that is cut short has failed": {annotations{"run-for": "1m"}, app + "\nrestartPolicy: Never", func(k *kubelet) { k.at(second, deleted) }, `
			0s Running Ready a:running
			1s Failed a:Error(143)`},
		"the backoff doubles up to five minutes": {annotations{"exit-code": "oom"}, app, func(k *kubelet) { k.until(16 * time.Minute) }, `
			0s Running a:OOMKilled(137)#1<137
			9s Running a:CrashLoopBackOff#1<137
			10s Running a:OOMKilled(137)#2<137
			29s Running a:CrashLoopBackOff#2<137
			30s Running a:OOMKilled(137)#3<137
			1m9s Running a:CrashLoopBackOff#3<137
			1m10s Running a:OOMKilled(137)#4<137
			2m10s Running a:CrashLoopBackOff#4<137
			2m30s Running a:OOMKilled(137)#5<137
			3m30s Running a:CrashLoopBackOff#5<137
			5m10s Running a:OOMKilled(137)#6<137
			6m10s Running a:CrashLoopBackOff#6<137
			10m10s Running a:OOMKilled(137)#7<137
			11m10s Running a:CrashLoopBackOff#7<137
			15m10s Running a:OOMKilled(137)#8<137`},
		"a pod that is deleted in its backoff keeps both exits": {annotations{"exit-code": "1,2"}, app, func(k *kubelet) { k.at(5*second, deleted) }, `
			0s Running a:Error(2)#1<1
			5s Failed a:Error(2)#1<1`},
		"containers are created in turn and reported together": {annotations{"image-pull": "5s", "run-for.a": "20s"},
			`{restartPolicy: Never, containers: [{name: a, image: x, lifecycle: {postStart: {sleep: {seconds: 3}}}}, {name: b, image: z}, {name: c, image: x}]}`, nil, `
			0s Pending a:ContainerCreating b:ContainerCreating c:ContainerCreating
			13s Running Ready a:running b:running c:running
			25s Running a:Completed(0) b:running c:running`},
		"containers stop in turn and are reported together": {annotations{"stop-delay": "5s"},
			`{initContainers: [{name: s, image: x, restartPolicy: Always}],
			containers: [{name: a, image: x, lifecycle: {preStop: {exec: {command: [sh, -c, sleep 7]}}}}]}`,
			func(k *kubelet) { k.at(second, deleted); k.until(time.Hour) }, `
			0s Running Ready s:running a:running
			18s Succeeded s:Completed(0) a:Completed(0)`},
		"a second deletion does not shorten the grace period": {annotations{"stop-delay": "1h"}, app, func(k *kubelet) {
			k.at(second, deleted)
			k.at(2*second, func(pod *corev1.Pod) { pod.DeletionGracePeriodSeconds = new(int64(1)) })
			k.until(time.Hour)
		}, `
			0s Running Ready a:running
			31s Failed a:Error(137)`},
		"a pod past its deadline is unready at once": {annotations{"stop-delay": "8s"}, app + "\nactiveDeadlineSeconds: 5", nil, `
			0s Running Ready a:running
			4.75s Running a:running
			12.75s FailedDeadlineExceeded a:Completed(0)`},
		"the largest durations do not overflow": {annotations{"stop-delay": "1h"}, `{activeDeadlineSeconds: 9223372036854775807,
			containers: [{name: a, image: x, lifecycle: {preStop: {sleep: {seconds: 9223372036854775807}}},
			livenessProbe: {tcpSocket: {port: 1}, initialDelaySeconds: 2147483647, periodSeconds: 2147483647}}]}`, func(k *kubelet) {
			k.at(second, func(pod *corev1.Pod) { deleted(pod); pod.DeletionGracePeriodSeconds = new(int64(math.MaxInt64)) })
			k.until(24 * time.Hour)
		}, `
			0s Running Ready a:running`},
		"a rule restarts all containers in order": {annotations{"run-for.i": "2s", "run-for.a": "6s", "exit-code.a": "42,0"},
			`{restartPolicy: Never, initContainers: [{name: i, image: x}], containers: [{name: b, image: x},
			{name: a, image: x, restartPolicy: Never, restartPolicyRules: [{action: RestartAllContainers, exitCodes: {operator: In, values: [42]}}]}]}`, nil, `
			0s Pending i:running b:PodInitializing a:PodInitializing
			2s Running Ready i:Completed(0) b:running a:running
			8s Running i:running#1<137 b:PodInitializing#1<137 a:PodInitializing#1<137
			10s Running Ready i:Completed(0)#1<137 b:running#1<137 a:running#1<137
			16s Running i:Completed(0)#1<137 b:running#1<137 a:Completed(0)#1<137`},
		"restarting all containers at once backs off": {annotations{"exit-code": "1"},
			`containers: [{name: a, image: x, restartPolicy: Never, restartPolicyRules: [{action: RestartAllContainers, exitCodes: {operator: NotIn, values: [0]}}]}]`,
			func(k *kubelet) { k.until(time.Minute) }, `
			0s Running a:RestartingAllContainers#2<137
			10s Running a:RestartingAllContainers#3<137
			30s Running a:RestartingAllContainers#4<137`},
		"a resize that needs a restart is in progress until then": {annotations{"stop-delay": "6s"},
			`containers: [{name: a, image: x, resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]}]`, func(k *kubelet) {
				k.at(second, func(pod *corev1.Pod) {
					pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}
				})
				k.until(time.Hour)
			}, `
			0s Running Ready a:running
			1s Running Ready resizing a:running
			7s Running Ready a:running#1<0`},
		"a volume that nobody mounts need not exist": {nil, app + "\nvolumes: [{name: v, secret: {secretName: s}}]", nil, `
			0s Running Ready a:running`},
		"an invalid image name waits for its correction": {nil, `containers: [{name: a, image: "example.com/app:"}]`, func(k *kubelet) {
			k.at(time.Hour, func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "x" })
		}, `
			0s Pending a:InvalidImageName
			1h0m0s Running Ready a:running`},
		"runAsNonRoot needs a numeric user other than 0": {annotations{"image-user.a": "0", "image-user.b": "nginx", "image-user.c": "7"},
			`{securityContext: {runAsNonRoot: true}, containers: [{name: a, image: x}, {name: b, image: x}, {name: c, image: x},
			{name: d, image: x}, {name: e, image: x, securityContext: {runAsUser: 0}}]}`, nil, `
			0s Pending a:CreateContainerConfigError b:CreateContainerConfigError c:running d:running e:CreateContainerConfigError`},
		"a startup probe first runs after one period": {nil, `containers: [{name: a, image: x, startupProbe: ` + probe + `}}]`, nil, `
			0s Running a:starting
			10s Running Ready a:running`},
		"init containers go in order, and a sidecar outlasts the rest": {
			annotations{"exit-code.i": "1,1,0", "run-for.a": "5s", "exit-code.a": "1,0", "stop-delay.s": "2s"},
			app + "\nrestartPolicy: OnFailure\ninitContainers: [{name: i, image: x}, {name: s, image: x, restartPolicy: Always}]", nil, `
			0s Pending i:Error(1)#1<1 s:PodInitializing a:PodInitializing
			9s Pending i:CrashLoopBackOff#1<1 s:PodInitializing a:PodInitializing
			10s Running Ready i:Completed(0)#2<1 s:running a:running
			15s Running Ready i:Completed(0)#2<1 s:running a:running#1<1
			20s Running i:Completed(0)#2<1 s:running a:Completed(0)#1<1
			22s Succeeded i:Completed(0)#2<1 s:Completed(0) a:Completed(0)#1<1`},
		"a failed init container fails the pod": {nil, app + "\nrestartPolicy: Never\ninitContainers: [{name: i, image: x, command: ['false']}]", nil, `
			0s Failed i:Error(1) a:PodInitializing`},
		"readiness honours its delay and threshold": {nil, `containers: [{name: a, image: x, readinessProbe: ` + probe + `, initialDelaySeconds: 5}}]`,
			func(k *kubelet) {
				k.at(time.Minute, func(pod *corev1.Pod) { pod.Annotations[behavior.Prefix+"readiness-probe"] = "fail" })
				k.until(time.Hour)
			}, `
			0s Running a:running
			10s Running Ready a:running
			1m30s Running a:running`},
		"a pass between failures starts the count anew": {annotations{"readiness-probe": "pass:5s,fail:20s,pass:10s,fail"}, probed, nil, `
			0s Running Ready a:running
			1m0s Running a:running`},
		"liveness waits for startup": {
			annotations{"startup-probe": "fail:15s,pass", "liveness-probe": "fail"},
			`containers: [{name: a, image: x, startupProbe: ` + probe + `}, livenessProbe: ` + probe + `}}]`, func(k *kubelet) { k.until(time.Minute) }, `
			0s Running a:starting
			20s Running Ready a:running
			50s Running a:starting#1<137`},
		"a container that will not stop is killed": {annotations{"stop-delay": "1h"}, app, func(k *kubelet) { k.at(second, deleted); k.until(time.Hour) }, `
			0s Running Ready a:running
			31s Failed a:Error(137)`},
		"the deadline fails the pod": {nil, app + "\nactiveDeadlineSeconds: 5", nil, `
			0s Running Ready a:running
			4.75s FailedDeadlineExceeded a:Completed(0)`},
		"a pull backs off until the image is corrected": {annotations{"image-pull": "fail"}, app, func(k *kubelet) {
			k.at(35*second, func(pod *corev1.Pod) { pod.Annotations[behavior.Prefix+"image-pull"] = "3s" })
			k.until(time.Hour)
		}, `
			0s Pending a:ErrImagePull
			12.5s Pending a:ImagePullBackOff
			25s Pending a:ErrImagePull
			35s Pending a:ContainerCreating
			38s Running Ready a:running`},
		"a missing ConfigMap and then key hold the pod": {nil, `{volumes: [{name: v, configMap: {name: c}}],
			containers: [{name: a, image: x, volumeMounts: [{name: v, mountPath: /v}], env: [{name: E, valueFrom: {configMapKeyRef: {name: c, key: k}}}]}]}`, func(k *kubelet) {
			k.at(second, func(*corev1.Pod) { k.config = &corev1.ConfigMap{} })
			k.at(2*second, func(*corev1.Pod) { k.config.Data = map[string]string{"k": ""} })
		}, `
			0s Pending a:ContainerCreating
			1s Pending a:CreateContainerConfigError
			2s Running Ready a:running`},
		"a gate holds readiness": {nil, app + "\nreadinessGates: [{conditionType: example.com/ok}]", func(k *kubelet) {
			k.at(second, func(pod *corev1.Pod) {
				pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: "example.com/ok", Status: corev1.ConditionTrue})
			})
		}, `
			0s Running a:running
			1s Running Ready a:running`},
		"a new image, a resize and a debug container": {nil, app, func(k *kubelet) {
			k.at(second, func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "y" })
			k.at(2*second, func(pod *corev1.Pod) {
				k.full, pod.Spec.Containers[0].Resources.Requests = true, corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}
			})
			k.at(3*second, func(*corev1.Pod) { k.full = false })
			k.at(4*second, func(pod *corev1.Pod) {
				pod.Spec.EphemeralContainers = []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon{Name: "d", Image: "x"}}}
			})
		}, `
			0s Running Ready a:running
			1s Running Ready a:running#1<0
			2s Running Ready Deferred a:running#1<0
			3s Running Ready a:running#1<0
			4s Running Ready a:running#1<0 d:running`},
		"two failures of three are still two after a day off": {annotations{"readiness-probe": "pass:5s,fail"}, probed, func(k *kubelet) {
			k.until(25 * second)
			k.restart(24 * time.Hour)
			k.until(48 * time.Hour)
		}, `
			0s Running Ready a:running
			24h0m30s Running a:running`},
		"forgetting probes flips a Ready pod": {nil, probed, forgetAtAMinute, `
			0s Running Ready a:running
			1m0s Running a:running
			1m1s Running Ready a:running`},
		"forgetting probes flips an unready pod": {annotations{"readiness-probe": "fail"}, probed, forgetAtAMinute, `
			0s Running a:running
			1m0s Running Ready a:running
			1m1s Running a:running`},
	} {
		t.Run(name, func(t *testing.T) {
			k := newKubelet(c.annotations, strings.ReplaceAll(c.spec, "\t", " "))
			if c.then == nil {
				k.until(time.Hour)
			} else {
				c.then(k)
			}
			if diff := cmp.Diff(strings.Split(strings.ReplaceAll(c.want, "\t", ""), "\n")[1:], k.lines); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func forgetAtAMinute(k *kubelet) {
	k.at(time.Minute, func(*corev1.Pod) { k.in.ForgetProbes = true })
	k.until(time.Hour)
}

func TestSteadyPodsNeedNoTimer(t *testing.T) {
	if k := newKubelet(nil, app); !k.in.Checkpoint.IsZero() || !slices.Equal(k.events, []string{"Pulled", "Created", "Started"}) {
		t.Errorf("a plain pod has memory %+v and events %v", k.in.Checkpoint, k.events)
	}
	if k := newKubelet(nil, probed); !k.in.Checkpoint.NextSync.IsZero() {
		t.Errorf("a pod whose probe passes wakes at %s", k.in.Checkpoint.NextSync)
	}
}

func TestStatusShowsUserAndResources(t *testing.T) {
	status := newKubelet(nil, `{securityContext: {runAsUser: 5, runAsGroup: 6, fsGroup: 9, supplementalGroups: [3]},
  containers: [{name: a, image: x, resources: {requests: {cpu: 1}}}, {name: b, image: x, resources: {requests: {cpu: 2}}}]}`).in.Pod.Status
	if diff := cmp.Diff(&corev1.LinuxContainerUser{UID: 5, GID: 6, SupplementalGroups: []int64{6, 9, 3}}, status.ContainerStatuses[0].User.Linux); diff != "" {
		t.Errorf("the user (-want +got):\n%s", diff)
	}
	if status.AllocatedResources.Cpu().Value() != 3 || status.Resources.Requests.Cpu().Value() != 3 {
		t.Errorf("the pod is allocated %v and has %v, want 3 CPUs", status.AllocatedResources, status.Resources)
	}
}

func TestUnhealthyEventsGoOnAndSlowDown(t *testing.T) {
	k := newKubelet(annotations{"readiness-probe": "fail"}, probed)
	for age, want := range map[time.Duration]time.Duration{0: 10 * second, time.Hour: 5 * time.Minute} {
		now := epoch.Add(age)
		if events, next := Unhealthy(now, k.in.Pod, k.in.Rules); len(events) != 1 || next.Sub(now) != want {
			t.Errorf("at %s there are %d events and the next is in %s, want one and %s", age, len(events), next.Sub(now), want)
		}
	}
}

func TestAGateShortensTheBackoff(t *testing.T) {
	t.Cleanup(features.Use(features.Defaults(features.Newest).With(features.ReduceDefaultCrashLoopBackOffDecay, true)))
	k := newKubelet(annotations{"exit-code": "oom"}, app)
	// After one restart at once, the waits are 1, 2, 4, 8, 16, 32, 60 and 60 seconds.
	k.until(200 * time.Second)
	if restarts := k.in.Pod.Status.ContainerStatuses[0].RestartCount; restarts != 9 {
		t.Errorf("there were %d restarts, want 9:\n%s", restarts, strings.Join(k.lines, "\n"))
	}
}
