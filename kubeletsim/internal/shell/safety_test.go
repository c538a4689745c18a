package shell

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// TestNothingReachesTheHost reads the source of all that runs in a pod, and fails on a name that leads to the host's
// files, processes or sockets.
func TestNothingReachesTheHost(t *testing.T) {
	forbidden := regexp.MustCompile(`^(` + strings.Join([]string{
		`(exec|ioutil|interp|plugin|unix)\.\w+`,
		`os\.(Open|Create|Read|Write|Stat|Lstat|Mkdir|Remove|Rename|Ch[a-z]+|Link|Symlink|Pipe|DirFS|CopyFS|StartProcess|FindProcess|Getenv|LookupEnv|Environ|Getwd|Hostname|Std|Exit)\w*`,
		`filepath\.(Abs|Glob|Walk|WalkDir|EvalSymlinks)`,
		`net\.(Dial\w*|Listen(|TCP|UDP|Unix|Packet|Config)|Lookup\w+|Resolve\w+|DefaultResolver|Interface\w*)`,
		`http\.(Get|Head|Post|PostForm|Default\w+|ListenAndServe\w*|ProxyFromEnvironment|Dir|ServeFile)`,
		`tls\.(Dial\w*|Listen|LoadX509KeyPair)`, `x509\.SystemCertPool`, `syscall\.[A-Z][a-z]\w*`,
	}, "|") + `)$`)
	checked := 0
	for _, dir := range []string{".", "../vfs", "../thread", "../../containers", "../../program", "../../../internal/podnet"} {
		names, _ := filepath.Glob(dir + "/*.go")
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
			if checked++; err != nil {
				t.Fatal(err)
			}
			for node := range ast.Preorder(file) {
				if use, ok := node.(*ast.SelectorExpr); ok && forbidden.MatchString(types.ExprString(use)) && use.Sel.Name != "Errno" {
					t.Errorf("%s uses %s", name, types.ExprString(use))
				}
			}
		}
	}
	if checked < 40 {
		t.Errorf("only %d files were found", checked)
	}
}
