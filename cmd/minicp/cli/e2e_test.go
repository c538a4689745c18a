package cli

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

var withRealTools = flag.Bool("e2e", false, "run the scripts that need kubectl and helm")

func TestRealTools(t *testing.T) {
	if !*withRealTools {
		t.Skip("run make e2e")
	}
	for _, tool := range []string{"kubectl", "helm"} {
		must(exec.LookPath(tool))(t)
	}
	testscript.Run(t, scripts(t, "testdata/e2e"))
}

// readmeExample is `readme-example SCRIPT OUTPUT`. It writes the README's kubectl
// commands to one file, and the output that the README shows for them to the other.
func readmeExample(ts *testscript.TestScript, _ bool, args []string) {
	readme := ts.ReadFile(filepath.Join(ts.Getenv("TESTDATA"), "../../../../README.md"))
	blocks := regexp.MustCompile("(?s)```sh\n(kubectl .*?)```\n\n```text\n(.*?)```").FindStringSubmatch(readme)
	if blocks == nil {
		ts.Fatalf("the README has no kubectl commands followed by their output")
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.ReplaceAll(blocks[1], "bin/minicp", "minicp")), 0o600))
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(blocks[2]), 0o600))
}
