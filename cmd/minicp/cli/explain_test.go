package cli

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestExplainRejectsBadInputBeforeConnecting(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: web}}\n"
	// A dump that does not exist shows how far a command got.
	absent := filepath.Join(t.TempDir(), "absent")
	for _, test := range []struct{ args, input, want string }{
		{"", "", "give either KIND/NAME"},
		{"pod/web -f -", "", "give either KIND/NAME"},
		{"pod/web -A", "", "give either KIND/NAME"},
		{"web", "", `"web" is not KIND/NAME`},
		{"lease/web", "", absent},
		{"pod/web -o yaml", "", "choose text or json"},
		{"pod/web --context prod", "", "either --from, or --kubeconfig"},
		{"-f -", "# nothing\n", "no Kubernetes objects"},
		{"-f -", "{", "standard input, document 1"},
		{"-f -", pod + "---\n" + pod, "more than one pod or workload"},
		{"-f -", "{apiVersion: v1, kind: Service}", "no pod and no workload"},
		{"-f - -n a", "{apiVersion: v1, kind: Pod, metadata: {namespace: b}}", `--namespace says "a"`},
		{"-f -", "{apiVersion: v1, kind: Pod, spec: {container: []}}", `unknown field "spec.container"`},
		{"-f -", "{apiVersion: v1, kind: Pod, spec: {nodeselector: {}}}", `unknown field "spec.nodeselector"`},
		{"-f -", "\xff\xfe" + strings.Join(strings.Split(pod, ""), "\x00") + "\x00", absent},
		{"-f -", "---\n" + pod + "---\n", absent},
		{"-f -", "{apiVersion: v1, kind: Pod, spec: {overhead: {cpu: '1e-999999999'}}}", "spec.overhead.cpu: quantity is out of range"},
		{"-f -", "a: &a [*a]", "aliases expand"},
		{"po web", "", absent},
	} {
		command := newRootCommand(nil)
		command.SetArgs(append([]string{"explain", "--from", absent}, strings.Fields(test.args)...))
		command.SetIn(strings.NewReader(test.input))
		if err := command.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("explain %s with %q gave %v, want %s", test.args, test.input, err, test.want)
		}
	}
}
