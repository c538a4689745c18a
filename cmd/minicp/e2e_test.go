package main

import (
	"flag"
	"os/exec"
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
