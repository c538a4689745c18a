package commands

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

func TestPredictedCommands(t *testing.T) {
	const forever = behavior.Forever
	rules := behavior.Rules{Commands: New(func(string) bool { return false })}
	for _, c := range []struct {
		command []string
		runFor  time.Duration
		code    int32
	}{
		{[]string{"nginx"}, forever, 0},
		{[]string{"/bin/true"}, 0, 0},
		{[]string{"false"}, 0, 1},
		{[]string{"sleep", "1.5"}, 1500 * time.Millisecond, 0},
		{[]string{"sleep", "2m"}, 2 * time.Minute, 0},
		{[]string{"sleep", "infinity"}, forever, 0},
		{[]string{"sleep", "NaN"}, 0, 1},
		{[]string{"tail", "-f", "/dev/null"}, forever, 0},
		{[]string{"sh", "-c", "exit 259"}, 0, 3},
		{[]string{"/bin/sh", "-c", "sleep 5; sleep 5 && exit 2; sleep 9"}, 10 * time.Second, 2},
		{[]string{"sh", "-c", "false && sleep 5"}, 0, 1},
		{[]string{"sh", "-c", "sleep 5; ./migrate"}, forever, 0},
		{[]string{"sh", "-c", `echo "it's; over" >&2; exit 1`}, 0, 1},
		{[]string{"sh", "-c", "# wait; exit 3\necho start &&\n sleep 5 && \\\n echo done"}, 5 * time.Second, 0},
		{[]string{"sh", "-ec", "false; echo done"}, 0, 1},
		{[]string{"bash", "-c", "set -euo pipefail; false && true; sleep 1; false; sleep 1"}, time.Second, 1},
		{[]string{"sh", "-e", "-c", "--", "exec sleep 1; exit 1"}, time.Second, 0},
		{[]string{"sh", "-c", "false || sleep 1"}, time.Second, 0},
		{[]string{"sh", "-c", "for i in 1 2 3; do sleep $i; done"}, 6 * time.Second, 0},
		{[]string{"sh", "-c", "while true; do sleep 1; done"}, forever, 0},
	} {
		script := rules.Script(&corev1.Pod{}, &corev1.Container{Command: c.command}, behavior.Main)
		if script.Live || script.RunFor != c.runFor || script.ExitCode(0) != c.code {
			t.Errorf("%q (live: %t) runs for %s and exits %d, want %s and %d", c.command, script.Live, script.RunFor, script.ExitCode(0), c.runFor, c.code)
		}
	}
}

func TestACommandThatNeedsItsContainerIsRun(t *testing.T) {
	predictor := New(func(string) bool { return false })
	for _, script := range []string{"ls; exit 1", "echo $HOME", "echo $(GREETING)", "echo a >/tmp/a", "date", "echo *", "while true; do echo tick; sleep 1; done"} {
		if !predictor.Predict(&corev1.Container{}, []string{"sh", "-c", script}).Live {
			t.Errorf("%q is predicted", script)
		}
	}
}

func TestAnExpansionIsBounded(t *testing.T) {
	const grow = "x=a; for i in {1..20}; do x=$x$x; done; "
	for _, script := range []string{grow + "y=${x//?/$x}", grow + "y=" + strings.Repeat("$x", 50_000)} {
		if p := predict([]string{"sh", "-c", script}, false); !strings.Contains(p.Missing, "more than 64 MiB") {
			t.Errorf("%.80s gives %+v", script, p)
		}
	}
	if p := predict([]string{"sh", "-c", `x=a.b.c; s="- "; echo "${x//./$s}" ${x//./}`}, false); len(p.Output) != 1 || p.Output[0].Text != "a- b- c abc\n" {
		t.Errorf("a small replacement gives %+v", p)
	}
}

func FuzzPredict(f *testing.F) {
	for _, seed := range []string{"sleep 1; exit 3", "f() { f; }; f", "while :; do :; done", "echo {1..99999999}", "x=$((1/0))", "a=a; while :; do a=$a$a; done"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, script string) {
		if p := predict([]string{"sh", "-c", script}, false); p.Takes < 0 && p.Takes != behavior.Forever || p.Code>>8 != 0 {
			t.Errorf("sh -c %q gives %+v", script, p)
		}
	})
}
