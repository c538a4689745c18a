package cptest_test

import (
	"testing"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

var dash, bash, both = []string{"dash"}, []string{"bash"}, []string{"dash", "bash"}

// recordedScripts have the output of dash 0.5 and bash 5.2, in an empty directory.
var recordedScripts = []struct {
	shells       []string
	script, want string
}{
	{both, `umask; umask -S; umask 077; umask; touch f; mkdir d; echo >g; stat -c %a f d g`, "0022\nu=rwx,g=rx,o=rx\n0077\n600\n700\n600\n"},
	{both, `umask 0; touch f; mkdir -p d/e; (umask 027); sh -c umask; stat -c %a f d d/e`, "0000\n666\n777\n777\n"},
	{both, `umask u=rwx,g=rx,o=; umask; umask g-x,o+r; umask`, "0027\n0033\n"},
	{both, `umask 9 2>/dev/null || echo bad; umask`, "bad\n0022\n"},
	{both, `touch f; chmod 666 f; cp f g; cp -p f h; chmod a=r f; chmod +w f; stat -c %a f g h`, "644\n644\n666\n"},
	{both, `break 2>/dev/null; continue 2>/dev/null; echo $?`, "0\n"},
	{both, `for i in 1 2; do for j in a b; do echo $i$j; break 5; done; done; echo end`, "1a\nend\n"},
	{both, `for i in 1 2; do continue 3; echo no; done; echo $i`, "2\n"},
	{both, `f() { break; echo in; }; for i in 1 2; do f 2>/dev/null; echo $i; done`, "in\n1\nin\n2\n"},
	{bash, `for i in 1 2; do (break; echo in) 2>/dev/null; echo $i; done`, "in\n1\nin\n2\n"},
	{dash, `for i in 1 2; do (break; echo in) 2>/dev/null; echo $i; done`, "1\n2\n"},
	{both, `for i in 1 2; do echo $(break; echo in) $i; done`, "1\n2\n"},
	{both, `while break; do echo no; done; echo end`, "end\n"},
	{both, `i=0; while i=$((i+1)); [ $i -gt 1 ] || continue; [ $i -lt 3 ]; do echo $i; done`, "2\n"},
	{both, `for i in 1 2; do eval break; done; echo $i`, "1\n"},
	{both, `echo break >s; for i in 1 2; do . ./s; done; echo $i`, "1\n"},
	{bash, `for i in 1 2; do break 0 2>/dev/null; echo in; done; echo end`, "end\n"},
	{both, `echo 'set -- x y z; shift' >s; set -- a; . ./s; echo "$@"`, "y z\n"},
	{bash, `echo 'echo $1' >s; set -- a; . ./s b; echo $1`, "b\na\n"},
	{both, `echo 'set -- x' >s; set -- a; . ./s b; echo $1`, "x\n"},
	{bash, `echo 'shift' >s; set -- a; . ./s b c; echo $1`, "a\n"},
	{bash, `echo 'set -- x' >s; f() { . ./s b; echo $1; }; f a`, "a\n"},
	{bash, `echo 'declare x=1; return 3; x=2' >s; . ./s; echo $? $x`, "3 1\n"},
	{both, `echo 'local x=1' >s; x=0; f() { . ./s; echo $x; }; f; echo $x`, "1\n0\n"},
	{both, `x=$( (sleep 1; echo late) & echo early); echo $x`, "early late\n"},
	{both, `( (sleep 1; echo late) & ) | cat; echo end`, "late\nend\n"},
	{bash, `echo "${x-'q'}" "${x:-'a  $HOME'}" ${x-'q'} "${x-"'q'"}" "${x-\a\}\$}" ${x-\a} "${x:-~}"`, "'q' 'a  /root' q 'q' \\a}$ a ~\n"},
	{both, `y=1; echo "${x-'$y'}" "${x-${z-'q'}}" "${x-$(echo 'q')}" "${y+'\$'}" "${w='q'}" $w`, "'1' 'q' q '$' 'q' 'q'\n"},
	{both, "cat <<EOF\n${x-'q'} ${x-\"r\"}\nEOF", "'q' r\n"},
	{both, `x='a  b'; printf '[%s]' ${x:+--flag "$x"} ${y-"c d" e\ f} ${y-""} ${y:+"$y"} ${y-$x} ${y-"*"}`, "[--flag][a  b][c d][e f][][a][b][*]"},
	{both, `set -- 'a b' c; printf '[%s]' ${1+"$@"} "${1+"$@"}" "${@:-x}" ${z-"$@"}`, "[a b][c][a b][c][a b][c][a b][c]"},
	{bash, `set --; printf '[%s]' ${1+"$@"} "${@:-x}" "${@:+y}"`, "[x]"},
	{bash, `a=('a b' c); printf '[%s]' ${a[@]+"${a[@]}"} ${b[@]+"${b[@]}"}`, "[a b][c]"},
	{both, `set -u; x=1; echo "${y:+$y}" ${x:-$y} ${x:-$(echo ran >&2)} ${x:?$y}`, " 1 1 1\n"},
	{both, `x='*a*'; p='*'; echo "${x#"$p"}" "${x%'*'}" "${x##$p}." "${x%\*}" "${x#"${x%?}"}"`, "a* *a . *a *\n"},
	{both, `x='[a]b'; echo "${x#"[a]"}" ${y:-~/a} ${y:-{a,b\}}`, "b /root/a {a,b}\n"},
	{both, `SECONDS=0; x=$(sleep 2 >/dev/null &); x=$(sleep 2 | cat >/dev/null &); x=$( (exec >&-; sleep 2) &); x=$( (sleep 2 >&-) &); echo $SECONDS`, "0\n"},
	{both, `x=$(sleep 1 2>/dev/null && echo late & sleep 1 >/dev/null &); echo $x`, "late\n"},
}

func TestTheShellAgreesWithRealOnes(t *testing.T) {
	t.Parallel()
	cptest.Bubble(t, controlplane.Config{Nodes: 1}, func(t *testing.T, cp *cptest.Cluster) {
		cp.ApplyYAML(scriptPod("box", "sleep infinity"))
		cp.WaitReady("pod/box")
		for _, c := range recordedScripts {
			for _, shell := range c.shells {
				if got, code := execIn(t, cp, true, "box", "", shell, "-c", "cd $(mktemp -d)\n"+c.script); got != c.want || code != 0 {
					t.Errorf("%s -c %s\nprints %q and exits %d, want %q", shell, c.script, got, code, c.want)
				}
			}
		}
	})
}
