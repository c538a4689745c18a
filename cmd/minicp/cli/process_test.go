package cli

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
)

// process is `minicp up` on the data dir and kubeconfig in a directory.
type process struct {
	*exec.Cmd
	t          *testing.T
	kubeconfig string
	stdout     io.Reader
	stderr     bytes.Buffer
}

func launch(t *testing.T, dir string, args ...string) *process {
	p := &process{t: t, kubeconfig: filepath.Join(dir, "kubeconfig")}
	// Another test's connection may have taken the last port.
	p.Cmd = exec.Command("minicp", append([]string{"up", "--port", "0", "--data-dir", filepath.Join(dir, "data"), "--kubeconfig", p.kubeconfig}, args...)...)
	p.stdout, p.Stderr = must(p.StdoutPipe())(t), &p.stderr
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

func (p *process) ready() kubernetes.Interface {
	p.t.Helper()
	if line, _ := bufio.NewReader(p.stdout).ReadString('\n'); !strings.HasPrefix(line, readyPrefix) {
		p.kill()
		p.t.Fatalf("minicp up said %q and %q", line, p.stderr.String())
	}
	client, _, err := (&clusterFlags{kubeconfig: p.kubeconfig}).connect()
	return must(client, err)(p.t)
}

// eventually waits until problem finds none.
func eventually(t *testing.T, problem func() string) {
	t.Helper()
	var last string
	if wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		last = problem()
		return last == "", nil
	}) != nil {
		t.Fatal(last)
	}
}

func TestSIGTERMWithOpenWatchesExitsCleanly(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no SIGTERM")
	}
	t.Parallel()
	dir := t.TempDir()
	p := launch(t, dir)
	client := p.ready()
	for range 50 {
		defer must(client.CoreV1().Pods("").Watch(t.Context(), metav1.ListOptions{}))(t).Stop()
	}
	if err := p.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := p.Wait(); err != nil || p.stderr.Len() > 0 {
		t.Errorf("it ended with %v and %q", err, p.stderr.String())
	}
	for _, name := range []string{"data", "data/ca.pem", "data/kubeconfig", "data/etcd", "kubeconfig"} {
		if mode := must(os.Stat(filepath.Join(dir, name)))(t).Mode(); mode.Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", name, mode)
		}
	}
}

func TestAuditLogOnStandardOutput(t *testing.T) {
	t.Parallel()
	p := launch(t, t.TempDir(), "--audit-log-path", "-")
	if line, _ := bufio.NewReader(p.stdout).ReadString('\n'); !strings.Contains(line, `"apiVersion":"audit.k8s.io/v1"`) {
		t.Errorf("the first line is %q", line)
	}
}
