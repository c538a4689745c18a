package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/minicp-dev/minicp/internal/datadir"
)

func accessFor(name string) *clientcmdapi.Config {
	config := clientcmdapi.NewConfig()
	config.Clusters[name], config.AuthInfos[name] = &clientcmdapi.Cluster{Server: "https://127.0.0.1:1"}, &clientcmdapi.AuthInfo{}
	config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	return config
}

func addContext(ctx context.Context, path string, owner contextOwner) (name string, err error) {
	err = kubeconfigTarget{path, "minicp-test"}.write(ctx, owner, accessFor, true, func(added merge, _ *clientcmdapi.Config) error {
		name = added.Context
		return nil
	})
	return name, err
}

func TestKubeconfigIsWrittenInPlace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(path, nil, 0o640); err != nil {
		t.Fatal(err)
	}
	before := must(os.Stat(path))(t)
	must(addContext(t.Context(), path, ownerOf(t.TempDir(), false, record{})))(t)
	if after := must(os.Stat(path))(t); !os.SameFile(before, after) || after.Mode() != before.Mode() || after.Size() == 0 {
		t.Errorf("it has mode %s and %d bytes, and may be another file", after.Mode(), after.Size())
	}
}

func TestOnlyAKilledMinicpsLockIsTaken(t *testing.T) {
	ended := exec.Command("minicp", "version")
	if err := ended.Run(); err != nil {
		t.Fatal(err)
	}
	host := must(os.Hostname())(t)
	for content, taken := range map[string]bool{
		"": false, fmt.Sprintf(lockMark, os.Getpid(), host): false,
		fmt.Sprintf(lockMark, ended.Process.Pid, "elsewhere"): false, fmt.Sprintf(lockMark, ended.Process.Pid, host): true,
	} {
		path := filepath.Join(t.TempDir(), "config")
		if err := os.WriteFile(path+".lock", []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		// A context that has ended allows one attempt.
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := addContext(ctx, path, ownerOf(t.TempDir(), false, record{}))
		_, gone := os.Stat(path + ".lock")
		if (err == nil) != taken || (gone != nil) != taken || err != nil && !strings.Contains(err.Error(), "config.lock") {
			t.Errorf("a lock with %q gives %v, and then %v", content, err, gone)
		}
	}
}

func TestEphemeralClusterKeepsItsContextWhileItRuns(t *testing.T) {
	path, first := filepath.Join(t.TempDir(), "config"), must(datadir.Open(t.TempDir()))(t)
	next := func(dir string) string { return must(addContext(t.Context(), path, ownerOf(dir, true, record{})))(t) }
	names := []string{next(first.Path()), next(t.TempDir())}
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(append(names, next(t.TempDir())), " "); got != "minicp-test minicp-test.2 minicp-test" {
		t.Errorf("the contexts are %s", got)
	}
}

func TestUnreadableRecordIsAnError(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, recordFile), 0o700); err != nil {
		t.Fatal(err)
	}
	if _, err := readRecord(dir); err == nil {
		t.Error("the cluster would move to another port")
	}
}
