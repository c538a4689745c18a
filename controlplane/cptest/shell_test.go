package cptest_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	utilexec "k8s.io/client-go/util/exec"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/kubeletsim/program"
)

// withoutSockets makes an executor fail before it passes over the configuration's dialer. client-go's own dialers ask for a proxy first.
func withoutSockets(config *rest.Config) *rest.Config {
	if config.Dial != nil {
		config.Proxy = func(*http.Request) (*url.URL, error) { return nil, errors.New("a real socket would be opened") }
	}
	return config
}

// execIn runs a command in a pod's only container, over SPDY or WebSocket. Its error output follows its output.
func execIn(t *testing.T, cp *cptest.Cluster, webSocket bool, pod, input string, command ...string) (output string, code int) {
	t.Helper()
	address := cp.Client().CoreV1().RESTClient().Post().Namespace("default").Resource("pods").Name(pod).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{Command: command, Stdin: true, Stdout: true, Stderr: true}, scheme.ParameterCodec).URL()
	config := withoutSockets(cp.RESTConfig())
	executor, err := remotecommand.NewSPDYExecutor(config, http.MethodPost, address)
	if webSocket {
		executor, err = remotecommand.NewWebSocketExecutor(config, http.MethodGet, address.String())
	}
	var stdout, stderr strings.Builder
	if err == nil {
		err = executor.StreamWithContext(t.Context(), remotecommand.StreamOptions{Stdin: strings.NewReader(input), Stdout: &stdout, Stderr: &stderr})
	}
	exit, exited := errors.AsType[utilexec.CodeExitError](err)
	if err != nil && !exited {
		t.Fatal(err)
	}
	return stdout.String() + stderr.String(), exit.Code
}

func logOf(t *testing.T, cp *cptest.Cluster, pod string) string {
	t.Helper()
	log, err := cp.Client().CoreV1().Pods("default").GetLogs(pod, &corev1.PodLogOptions{}).DoRaw(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return string(log)
}

func podNow(cp *cptest.Cluster, name string) *corev1.Pod {
	return cptest.Await(cp, "pod/"+name, func(*corev1.Pod) bool { return true })
}

func awaitExit(cp *cptest.Cluster, name string) *corev1.ContainerStateTerminated {
	return cptest.Await(cp, "pod/"+name, func(pod *corev1.Pod) bool {
		return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].State.Terminated != nil
	}).Status.ContainerStatuses[0].State.Terminated
}

func scriptPod(name, script string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {restartPolicy: Never, containers: [{name: c, image: busybox, command: [sh, -c, %q]}]}}`, name, script)
}

const furnished = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: red, size: large}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: hunter2}}
---
{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {ports: [{port: 5432}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: box, labels: {app: box}}
spec:
  hostAliases: [{ip: 192.0.2.7, hostnames: [legacy]}]
  containers:
  - name: c
    image: nginx
    envFrom: [{prefix: S_, configMapRef: {name: settings}}]
    env:
    - {name: NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: GREETING, value: "hello $(NAME) $(S_colour) $$(NAME)"}
    volumeMounts:
    - {name: settings, mountPath: /etc/settings}
    - {name: settings, mountPath: /etc/colour, subPath: colour}
    - {name: login, mountPath: /login}
    - {name: scratch, mountPath: /scratch}
  volumes:
  - {name: settings, configMap: {name: settings}}
  - {name: login, secret: {secretName: login, items: [{key: password, path: a/b, mode: 0400}]}}
  - {name: scratch, emptyDir: {sizeLimit: 1Ki, medium: Memory}}
`

func TestExecSeesTheContainer(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{Nodes: 1})
	cp.ApplyYAML(furnished)
	cp.WaitReady("pod/box")
	cp.ApplyYAML(`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: blue}}`)
	const account = "/var/run/secrets/kubernetes.io/serviceaccount"
	for i, c := range []struct {
		script, want string
		code         int
	}{
		{`echo "$GREETING" $DB_SERVICE_PORT`, "hello box red $(NAME) 5432\n", 0},
		{`cat /etc/settings/colour /etc/colour; ls /etc/settings`, "blueredcolour\n", 0},
		{`stat -Lc %a /login/a/b; cat /login/a/b`, "400\nhunter2", 0},
		{`echo x >/etc/settings/x`, "sh: can't create /etc/settings/x: Read-only file system\n", 1},
		{`stat -f -c %T /scratch; seq 1000 >/scratch/x`, "tmpfs\nseq: can't write '/scratch/x': No space left on device\n", 1},
		{`getent hosts legacy; grep -c '^search default.svc' /etc/resolv.conf`, "192.0.2.7       legacy\n1\n", 0},
		{`wget -qO- --header "Authorization: Bearer $(cat ` + account + `/token)" https://kubernetes/api/v1/secrets`, "wget: server returned error: HTTP/1.1 403 Forbidden\n", 1},
		{`curl -sf -o /dev/null -w '%{http_code}' --cacert ` + account + `/ca.crt -H "Authorization: Bearer $(cat ` + account + `/token)" https://kubernetes.default.svc/api`, "200", 0},
		{`tr a-z A-Z | sed 's/IN/OUT/'`, "OUTPUT\n", 0},
		{`mkdir -p /tmp/a/b && echo 1 >/tmp/a/b/c && tar czf /tmp/t -C /tmp a && rm -r /tmp/a && tar xf /tmp/t -C /root && find /root -type f`, "/root/a/b/c\n", 0},
		{`printf '%s\n' b a b | sort | uniq -c | awk '{print $2, $1}'`, "a 1\nb 2\n", 0},
		{`f() { local x=$1; return $((x * 2)); }; f 2 || echo $?; case abc in a*) echo ${x:-unset};; esac`, "4\nunset\n", 0},
		{"cat <<EOF\n$NAME\nEOF\ntrap 'echo bye' EXIT; yes | head -1; exit 9", "box\ny\nbye\n", 9},
		{`f() { f; }; f`, "sh: commands are nested more than 200 deep\n", 2},
	} {
		if got, code := execIn(t, cp, i%2 == 0, "box", "input\n", "sh", "-c", c.script); got != c.want || code != c.code {
			t.Errorf("%s\nprints %q and exits %d, want %q and %d", c.script, got, code, c.want, c.code)
		}
	}
	if got, code := execIn(t, cp, true, "box", "", "psql"); code != 127 || !strings.Contains(got, "PodBehavior") {
		t.Errorf("a missing tool prints %q and exits %d", got, code)
	}
}

func TestScriptsEndAsTheyReallyWould(t *testing.T) {
	t.Parallel()
	cptest.Bubble(t, controlplane.Config{Nodes: 1}, func(t *testing.T, cp *cptest.Cluster) {
		cp.ApplyYAML(scriptPod("fails", "ls >/dev/null; echo why >/dev/termination-log; exit 1"))
		cp.ApplyYAML(scriptPod("waits", "touch /tmp/a; sleep 3600; echo up"))
		cp.ApplyYAML(scriptPod("follows", "(sleep 5; echo late >/tmp/log) & tail -F /tmp/log 2>/dev/null"))
		cp.ApplyYAML(scriptPod("spins", "while test -d /tmp; do :; done"))
		if end := awaitExit(cp, "fails"); end.ExitCode != 1 || end.Message != "why\n" {
			t.Errorf("got %+v", end)
		}
		cp.Advance(59 * time.Minute)
		if log := logOf(t, cp, "waits"); log != "" {
			t.Errorf("the log has %q before the sleep is over", log)
		}
		cp.Advance(2 * time.Minute)
		if log, phase := logOf(t, cp, "waits"), podNow(cp, "waits").Status.Phase; log != "up\n" || phase != corev1.PodSucceeded {
			t.Errorf("after its sleep the pod is %s with the log %q", phase, log)
		}
		if log := logOf(t, cp, "follows"); log != "late\n" {
			t.Errorf("tail -F of a file that comes later prints %q", log)
		}
		cp.WaitReady("pod/spins")
	})
}

func TestWhatLacksAProgramStillGetsReady(t *testing.T) {
	t.Parallel()
	cptest.Bubble(t, controlplane.Config{Nodes: 1}, func(t *testing.T, cp *cptest.Cluster) {
		cp.ApplyYAML(`
{apiVersion: v1, kind: Pod, metadata: {name: db, labels: {app: db}}, spec: {containers: [{name: c, image: postgres}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {selector: {app: db}, ports: [{port: 5432}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  initContainers:
  - {name: wait, image: busybox, command: [sh, -c, "until nc -z db 5432; do sleep 1; done"]}
  - {name: migrate, image: app, command: [sh, -ec, "cd /srv; ./migrate"]}
  containers:
  - name: c
    image: app
    command: [sh, -ec, "cat /etc/app/defaults; exit 1"]
    readinessProbe: {exec: {command: [curl, -f, localhost]}}
    lifecycle: {postStart: {exec: {command: [sh, -c, "ls /tmp && warm-up"]}}}
`)
		cp.WaitReady("pod/app")
		for _, want := range []string{"the file /etc/app/defaults", "readiness probe is taken to pass", "the command warm-up"} {
			if log := logOf(t, cp, "app"); !strings.Contains(log, want) {
				t.Errorf("the log does not say %q:\n%s", want, log)
			}
		}
	})
}

func TestBehaviorsGiveScriptsAndReplies(t *testing.T) {
	t.Parallel()
	cptest.Bubble(t, controlplane.Config{Nodes: 1}, func(t *testing.T, cp *cptest.Cluster) {
		cp.ApplyYAML(`
apiVersion: minicp.dev/v1alpha1
kind: PodBehavior
metadata: {name: db}
spec:
  images: [postgres]
  script: 'echo "$(psql -c role) $(curl -s localhost:8008/role)"; sleep 1h'
  http: [{port: 8008, path: /role, body: primary}]
  exec: [{command: "psql *", stdout: one}]
---
{apiVersion: v1, kind: Pod, metadata: {name: db}, spec: {containers: [{name: c, image: "postgres:18"}]}}`)
		cp.WaitReady("pod/db")
		if cp.Settle(); logOf(t, cp, "db") != "one primary\n" {
			t.Errorf("the log is %q", logOf(t, cp, "db"))
		}
		if answer := get(cp, "http://"+podNow(cp, "db").Status.PodIP+":8008/role"); answer != "primary" {
			t.Errorf("the pod answers %q", answer)
		}
	})
}

func TestNothingInAPodReachesTheHost(t *testing.T) {
	t.Parallel()
	dir := filepath.ToSlash(t.TempDir())
	if err := os.WriteFile(dir+"/tool", []byte("#!/bin/sh\necho host >"+dir+"/ran\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	defer server.Close()
	host, port, _ := net.SplitHostPort(server.Listener.Addr().String())

	cp := cptest.Start(t, controlplane.Config{Nodes: 1, Routes: map[string]string{"default/routed": host + ":" + port}})
	reached := make(chan error, 1)
	cp.Run("prober", func(ctx context.Context, c *program.Container) error {
		_, dialled := c.Dial(ctx, "tcp", host+":"+port)
		_, read := c.FS().ReadFile("/host/tool")
		if ran := c.Exec(ctx, program.Process{Args: []string{dir + "/tool"}}); dialled == nil || read == nil || ran == nil {
			reached <- fmt.Errorf("a program's dial, read and exec give %w, %w and %w", dialled, read, ran)
		}
		close(reached)
		<-ctx.Done()
		return nil
	})
	cp.ApplyYAML(fmt.Sprintf(`
{apiVersion: v1, kind: Service, metadata: {name: routed}, spec: {ports: [{port: %[3]s}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: localhost}}
---
apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  hostNetwork: true
  dnsPolicy: ClusterFirstWithHostNet
  containers:
  - name: c
    image: prober
    securityContext: {privileged: true}
    volumeMounts: [{name: host, mountPath: /host}]
    lifecycle: {postStart: {exec: {command: [%[1]q]}}}
    readinessProbe: {httpGet: {host: %[2]s, port: %[3]s}}
  volumes: [{name: host, hostPath: {path: %[4]q}}]`, dir+"/tool", host, port, dir))
	if err := <-reached; err != nil {
		t.Error(err)
	}
	for _, script := range []string{
		"cat " + dir + "/tool", "cat /host/tool", "cat /../.." + dir + "/tool", "ln -s " + dir + " /tmp/l; cat /tmp/l/tool", "ls " + dir + "/t*", "test -e " + dir + "/tool",
		". " + dir + "/tool", dir + "/tool", "PATH=" + dir + " tool", "cat <(echo)",
		"curl " + server.URL, "wget " + server.URL, "nc -z " + host + " " + port, "echo >/dev/tcp/" + host + "/" + port, "curl routed:" + port, "curl alias:" + port,
	} {
		if output, code := execIn(t, cp, false, "p", "", "sh", "-c", script); code == 0 {
			t.Errorf("%s succeeds, with %q", script, output)
		}
	}
	execIn(t, cp, false, "p", "", "sh", "-c", "mkdir -p "+dir+"; echo >"+dir+"/new; echo >/host/new; rm -f /host/tool "+dir+"/tool")
	cp.Settle()
	if entries, _ := os.ReadDir(dir); len(entries) != 1 || entries[0].Name() != "tool" || calls.Load() != 0 {
		t.Errorf("the host's folder has %v, and its server got %d requests", entries, calls.Load())
	}
}

// The expected results are those of bash 5 with GNU's tools.
func TestEverydayScriptsInABubble(t *testing.T) {
	t.Parallel()
	cptest.Bubble(t, controlplane.Config{Nodes: 1}, func(t *testing.T, cp *cptest.Cluster) {
		cp.ApplyYAML(scriptPod("box", "sleep infinity"))
		cp.WaitReady("pod/box")
		for i, c := range []struct {
			script, want string
			code         int
		}{
			{`export x=1; f() { local x=$x$x; printenv x; }; f; echo $x`, "11\n1\n", 0},
			{`x=1; f() { local x; echo "[$x]"; }; f; x=2 true; printenv x`, "[]\n", 1},
			{`x=\"a\ b\"; echo "$x" "${x//\"/\\\"}" ${y:-\$z}; echo c >/tmp/f\ g; cat "/tmp/f g"`, `"a b" \"a b\" $z` + "\nc\n", 0},
			{`set -e; trap 'echo failed $?; exit 3' ERR; false || true; x=$(false; echo a); echo $x; false`, "a\nfailed 1\n", 3},
			{`trap 'echo bye' EXIT; trap EXIT; false; case a in a) echo $?;; esac`, "1\n", 0},
			{`SECONDS=0; while [ $SECONDS -lt 5 ]; do sleep 2; done; echo $SECONDS $UID`, "6 0\n", 0},
			{`(exit 3) | false | true; echo ${PIPESTATUS[@]}; echo ${PIPESTATUS[@]}`, "3 1 0\n0\n", 0},
			{`[[ abc =~ "a.c" ]] || [[ a.c =~ ^"a."(c)$ ]] && echo ${BASH_REMATCH[1]}`, "c\n", 0},
			{`printf 'a\\\nb\n' | { read x; echo $x; }`, "ab\n", 0},
			{`printf a | head -n1 | sed s/a/b/ | base64`, "Yg==\n", 0},
			{`cd /tmp; echo a >f; echo b >g; head f g; wc -l f g | tail -1`, "==> f <==\na\n\n==> g <==\nb\n2 total\n", 0},
			{`echo 'a, b' | tr -d '[:punct:][:blank:]' | tr '\141' x`, "xb\n", 0},
			{`echo '"a b" c' | xargs -n1 echo; echo a | xargs false`, "a b\nc\n", 123},
		} {
			if got, code := execIn(t, cp, i%2 == 0, "box", "", "bash", "-c", c.script); got != c.want || code != c.code {
				t.Errorf("%s\nprints %q and exits %d, want %q and %d", c.script, got, code, c.want, c.code)
			}
		}
		for _, webSocket := range []bool{true, false} {
			if got, _ := execIn(t, cp, webSocket, "box", strings.Repeat("x", 4_000_000), "wc", "-c"); got != "4000000\n" {
				t.Errorf("of an input that is longer than a pipe holds, %q bytes arrive", got)
			}
			if got, code := execIn(t, cp, webSocket, "box", "", "sh", "-c", "head -c 17000000 /dev/zero >/tmp/big; tar cf - /tmp/big"); code != 0 || len(got) < 17_000_000 {
				t.Errorf("tar of a file that is longer than a frame exits with %d after %d bytes", code, len(got))
			}
		}
	})
}

func TestAPodOutlastsTheLossOfItsInitContainersFiles(t *testing.T) {
	t.Parallel()
	cptest.Bubble(t, controlplane.Config{Nodes: 1}, func(t *testing.T, cp *cptest.Cluster) {
		cp.ApplyYAML(`
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  volumes: [{name: v, emptyDir: {}}]
  initContainers: [{name: i, image: busybox, command: [touch, /v/config], volumeMounts: [{name: v, mountPath: /v}]}]
  containers: [{name: c, image: busybox, command: [sh, -ec, "cat /v/config; sleep infinity"], volumeMounts: [{name: v, mountPath: /v}]}]
`)
		cp.WaitReady("pod/app")
		cp.Restart()
		cp.Advance(time.Minute)
		if status := podNow(cp, "app").Status.ContainerStatuses[0]; !status.Ready || status.RestartCount != 0 {
			t.Errorf("after a restart of the cluster the container is %+v, with the log %q", status, logOf(t, cp, "app"))
		}
	})
}

func TestAProgramCanExec(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{Nodes: 1})
	cp.Run("operator", func(ctx context.Context, c *program.Container) error {
		address, err := url.Parse(c.RESTConfig().Host + "/api/v1/namespaces/default/pods/box/exec?command=hostname&stdout=true")
		if err != nil {
			return err
		}
		executor, err := remotecommand.NewSPDYExecutor(withoutSockets(c.RESTConfig()), http.MethodPost, address)
		if err != nil {
			return err
		}
		return executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: c.Stdout})
	})
	cp.ApplyYAML(scriptPod("box", "sleep infinity") + `
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: operator}, subjects: [{kind: ServiceAccount, name: default}],
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}`)
	cp.WaitReady("pod/box")
	cp.ApplyYAML(`{apiVersion: v1, kind: Pod, metadata: {name: operator}, spec: {restartPolicy: Never, containers: [{name: c, image: operator}]}}`)
	if exit := awaitExit(cp, "operator"); exit.ExitCode != 0 || logOf(t, cp, "operator") != "box\n" {
		t.Errorf("the program exits with %d and the log %q", exit.ExitCode, logOf(t, cp, "operator"))
	}
}
