package life

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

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
			0s Running a:CrashLoopBackOff#1<137
			10s Running a:CrashLoopBackOff#2<137
			30s Running a:CrashLoopBackOff#3<137
			1m10s Running a:CrashLoopBackOff#4<137
			2m30s Running a:CrashLoopBackOff#5<137
			5m10s Running a:CrashLoopBackOff#6<137
			10m10s Running a:CrashLoopBackOff#7<137
			15m10s Running a:CrashLoopBackOff#8<137`},
		"init containers go in order, and a sidecar outlasts the rest": {
			annotations{"exit-code.i": "1,1,0", "run-for.a": "5s", "exit-code.a": "1,0", "stop-delay.s": "2s"},
			app + "\nrestartPolicy: OnFailure\ninitContainers: [{name: i, image: x}, {name: s, image: x, restartPolicy: Always}]", nil, `
			0s Pending i:CrashLoopBackOff#1<1 s:PodInitializing a:PodInitializing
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
			5s Running Ready a:running
			1m25s Running a:running`},
		"a pass between failures starts the count anew": {annotations{"readiness-probe": "pass:5s,fail:20s,pass:10s,fail"}, probed, nil, `
			0s Running Ready a:running
			1m0s Running a:running`},
		"liveness waits for startup": {
			annotations{"startup-probe": "fail:15s,pass", "liveness-probe": "fail"},
			`containers: [{name: a, image: x, startupProbe: ` + probe + `}, livenessProbe: ` + probe + `}}]`, func(k *kubelet) { k.until(time.Minute) }, `
			0s Running a:starting
			20s Running Ready a:running
			40s Running a:starting#1<137
			1m0s Running Ready a:running#1<137`},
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
			1s Pending a:ImagePullBackOff
			10s Pending a:ErrImagePull
			11s Pending a:ImagePullBackOff
			30s Pending a:ErrImagePull
			31s Pending a:ImagePullBackOff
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
	if k := newKubelet(nil, app); !k.in.Memory.IsZero() || !slices.Equal(k.events, []string{"Pulled", "Created", "Started"}) {
		t.Errorf("a plain pod has memory %+v and events %v", k.in.Memory, k.events)
	}
	if k := newKubelet(nil, probed); !k.in.Memory.Wake.IsZero() {
		t.Errorf("a pod whose probe passes wakes at %s", k.in.Memory.Wake)
	}
}
