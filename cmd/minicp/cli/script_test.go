package cli

import (
	"archive/zip"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestMain puts the test binary on the PATH as minicp.
func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"minicp": func() { Main() }}) }

func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, scripts(t, "testdata/script"))
}

// scripts gives each script its own home directory, and stops the clusters that it leaves running.
func scripts(t *testing.T, dir string) testscript.Params {
	data := must(filepath.Abs("testdata"))(t)
	return testscript.Params{
		Dir: dir, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("XDG_STATE_HOME", filepath.Join(env.WorkDir, "state"))
			env.Setenv("KUBECONFIG", filepath.Join(env.WorkDir, "kubeconfig"))
			env.Setenv("TESTDATA", data)
			env.Defer(func() {
				dirs, _ := filepath.Glob(filepath.Join(env.WorkDir, "state", "minicp", "*"))
				for _, dir := range dirs {
					_, _ = stop(context.Background(), dir)
				}
			})
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"api": callAPI, "occupy": occupy, "unzip": unzip, "stdout-has-ca": stdoutHasCA, "readme-example": readmeExample,
		},
	}
}

// callAPI is `api VERB PATH [JSON]`, on the current context of the last file in $KUBECONFIG.
func callAPI(ts *testscript.TestScript, fails bool, args []string) {
	files := filepath.SplitList(ts.Getenv("KUBECONFIG"))
	client, _, err := (&clusterFlags{kubeconfig: files[len(files)-1]}).connect()
	ts.Check(err)
	request := client.CoreV1().RESTClient().Verb(args[0]).RequestURI(args[1]).SetHeader("Accept", "application/json")
	if len(args) > 2 {
		request.SetHeader("Content-Type", "application/json").Body([]byte(args[2]))
	}
	body, err := request.DoRaw(context.Background())
	_, _ = ts.Stdout().Write(body)
	if (err != nil) != fails {
		ts.Fatalf("got error %v", err)
	}
}

// occupy takes a port until the script ends, and puts it in $PORT: the last one of the cluster in a data dir, or any.
func occupy(ts *testscript.TestScript, _ bool, args []string) {
	var last record
	if len(args) > 0 {
		last, _ = readRecord(ts.MkAbs(args[0]))
	}
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", last.Port))
	ts.Check(err)
	ts.Defer(func() { _ = listener.Close() })
	ts.Setenv("PORT", strings.TrimPrefix(listener.Addr().String(), "127.0.0.1:"))
}

func unzip(ts *testscript.TestScript, _ bool, args []string) {
	archive, err := zip.OpenReader(args[0])
	ts.Check(err)
	defer func() { _ = archive.Close() }()
	ts.Check(os.CopyFS(ts.MkAbs(args[1]), archive))
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// stdoutHasCA looks in JSON output for the first certificate of a PEM file.
func stdoutHasCA(ts *testscript.TestScript, _ bool, args []string) {
	_, body, _ := strings.Cut(ts.ReadFile(args[0]), "-----BEGIN CERTIFICATE-----\n")
	if line, _, _ := strings.Cut(body, "\n"); line == "" || !strings.Contains(ts.ReadFile("stdout"), line) {
		ts.Fatalf("the output lacks the certificate in %s", args[0])
	}
}
