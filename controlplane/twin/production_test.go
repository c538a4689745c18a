package twin_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/controlplane/twin"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// productionDump is kubectl get -o yaml of Kubernetes 1.37: 30 nodes in five pools, and 215 pods, ten of them Pending.
var productionDump = sync.OnceValue(func() string {
	return string(must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile("testdata/production.yaml.gz"))))))))
})

func sourceOf(dump string) controlplane.Source {
	return controlplane.Source{Paths: []string{"-"}, Stdin: strings.NewReader(dump)}
}

func open(t testing.TB, source controlplane.Source) *twin.Twin {
	opened := must(twin.New(source, twin.Options{}))
	t.Cleanup(opened.Close)
	return opened
}

func objects(manifests string) []*unstructured.Unstructured {
	return must(controlplane.Manifests{Paths: []string{"-"}, Stdin: strings.NewReader(manifests)}.Read())
}

// only keeps the objects of some kinds, as a partial dump has them.
func only(dump string, kinds ...string) (partial string) {
	for _, obj := range objects(dump) {
		if slices.Contains(kinds, obj.GetKind()) {
			partial += string(must(obj.MarshalJSON()))
		}
	}
	return partial
}

func nodes(names ...string) twin.NodeSelection { return twin.NodeSelection{Names: names} }

// transcript has a line for each problem, and under it one for each fix.
func transcript(problems []twin.Problem) string {
	var text strings.Builder
	for _, p := range problems {
		fmt.Fprintf(&text, "%s %s %s: %s\n", p.Object, p.State, p.Cause, p.Answer)
		for _, fix := range p.Fixes {
			fmt.Fprintf(&text, "  %s%s\n", strings.Join(fix.Changes, " + "), harms(fix.Impact))
		}
	}
	return text.String()
}

func harms(impact twin.Impact) (text string) {
	for _, harm := range impact.Harmed {
		text += fmt.Sprintf(" [%s %d/%d]", harm.Workload.Name, harm.Ready, harm.Wanted)
	}
	for _, budget := range impact.Budgets {
		text += " [breaks " + budget + "]"
	}
	return text
}

func TestTheProblemsOfProduction(t *testing.T) {
	t.Parallel()
	report := must(open(t, sourceOf(productionDump())).Problems(t.Context(), "", twin.MaxFixes))
	equal(t, "stuck", report.Stuck, true)
	equal(t, "the problems", transcript(report.Problems), `pod/no-claim Blocked MissingClaim: its claim nope does not exist
  create the claim nope, of the size that it needs
statefulset/postgres Stuck Volume: its volume is in zone eu-1b, where db-1 is cordoned and db-4 is full (5 CPU wanted, 2510m free)
  uncordon db-1
  add 1 node to pool db in eu-1b
pod/no-toleration Stuck Taint: it does not tolerate the taint nvidia.com/gpu=present:NoSchedule of all 3 gpu nodes
  tolerate the taint nvidia.com/gpu=present:NoSchedule
pod/train-4gpu Stuck Full: all 3 gpu nodes are full (4 GPUs wanted, at most 2 free)
  add 1 node to pool gpu in eu-1a
  use the priority class high, which may preempt [infer 4/5] [breaks ml/infer]
pod/train-8gpu Stuck TooLarge: no node has 8 GPUs: the most is 4
  add 1 node to pool gpu in eu-1a, with 8 GPUs
  lower the nvidia.com/gpu request from 8 to 4 [infer 4/5] [breaks ml/infer]
pod/port-clash Stuck HostPort: host port 9100/TCP is taken on all 12 general nodes, by daemonset/node-exporter
  give up hostPort 9100
deployment/api Stuck AntiAffinity: there are 13 replicas, one for each host, and only 12 general nodes
  add 1 node to pool general in eu-1a
  scale deployment/api to 12 replicas
pod/milli-typo Stuck TooLarge: 500 CPU is more than any node has; did you mean 500m?
  change the cpu request from 500 to 500m
pod/polite Stuck Full: all 12 general nodes are full (3 CPU wanted, at most 1010m free), and it may not preempt
  add 1 node to pool general in eu-1a
  use the priority class high, which may preempt [filler 22/24]
pod/typo Stuck Selector: no node has the label pool=genral; did you mean general?
  change pool=genral to pool=general
node/db-1 Restricted Cordoned: it is cordoned, and takes no new pods
poddisruptionbudget/postgres Restricted BudgetExhausted: it allows no disruption: it has 2 healthy pods, and needs 2
poddisruptionbudget/infer Restricted BudgetExhausted: it allows no disruption: it has 5 healthy pods, and needs 5
`)
}

func TestExplainGivesEachNodeItsOwnCause(t *testing.T) {
	t.Parallel()
	e := must(open(t, sourceOf(productionDump())).Explain(t.Context(), readiness.Ref{Kind: "sts", Namespace: "data", Name: "postgres"}))
	causes := map[string]string{}
	for _, node := range e.Nodes {
		if node.Pool == "db" || node.Node == "system-1" {
			causes[node.Node] = fmt.Sprint(node.Cause, " ", node.Excluded)
		}
	}
	equal(t, "the state", e.State, readiness.Stuck)
	equal(t, "the causes", causes, map[string]string{
		"db-0": "Volume Volume", "db-1": "Cordoned ", "db-2": "Volume Volume", "db-3": "Volume Volume", "db-4": "Full ", "db-5": "Volume Volume", "system-1": "Selector Selector",
	})
	equal(t, "the command", e.Fixes[0].Commands, []string{"kubectl uncordon db-1"})
}

const urgent = `{apiVersion: v1, kind: Pod, metadata: {name: urgent, namespace: ml}, spec: {priorityClassName: high, nodeSelector: {pool: gpu},
  tolerations: [{operator: Exists, key: nvidia.com/gpu}], containers: [{name: c, image: a, resources: {limits: {nvidia.com/gpu: 4}}}]}}`

// surge is a rollout that needs one node's worth of room beyond its replicas.
func surge(maxUnavailable int) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: infer, namespace: ml}, spec: {selector: {matchLabels: {app: infer}},
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: %d}}, replicas: 2, template: {metadata: {labels: {app: infer}}, spec: {nodeSelector: {pool: gpu},
  tolerations: [{operator: Exists, key: nvidia.com/gpu}], containers: [{name: c, image: a, resources: {limits: {nvidia.com/gpu: 5}}}]}}}}`, maxUnavailable)
}

func TestWhatIfOnProduction(t *testing.T) {
	t.Parallel()
	ctx, production := t.Context(), open(t, sourceOf(productionDump()))
	larger := must(production.WithNodes(ctx, twin.NodeGroup{Pool: "db", Zone: "eu-1a", Count: 1}))
	defer larger.Close()
	for _, test := range []struct {
		result *twin.Result
		want   string
	}{
		{must(production.Drain(ctx, nodes("system-0"))), "Safe: Draining system-0 is safe, with 1 pod replaced"},
		{must(production.Drain(ctx, nodes("db-0"))), "Strands: Draining db-0 strands 1 pod of 1 workload [kafka 2/3]"},
		{must(larger.Drain(ctx, nodes("db-0"))), "Safe: Draining db-0 is safe, with 1 pod replaced"},
		{must(production.Drain(ctx, nodes("db-2"))), "Blocked: Draining db-2 is blocked by the budget data/postgres"},
		{
			must(production.Drain(ctx, nodes("general-0", "general-1"))),
			"Blocked: Draining general-0 and general-1 is blocked on general-1 by the budget shop/api [filler 18/24] [api 11/13]",
		},
		{must(production.DrainEach(ctx, twin.NodeSelection{Selector: "pool=db"})), "Blocked: 1 of 6 nodes could be drained alone"},
		{
			must(production.Fail(ctx, twin.NodeSelection{Selector: "topology.kubernetes.io/zone=eu-1a"})),
			"Strands: The failure of 10 nodes strands 35 pods of 7 workloads [filler 16/24] [worker 28/40] [kafka 2/3] [postgres 1/3] [infer 4/5] [api 8/13] [web 16/24]" +
				" [breaks data/postgres] [breaks ml/infer] [breaks shop/api] [breaks shop/web]",
		},
		{must(production.Apply(ctx, objects(urgent), "")), "Strands: Applying 1 object strands 1 pod of 1 workload [infer 4/5] [breaks ml/infer]"},
		{must(production.Apply(ctx, objects(only(productionDump(), "Deployment", "StatefulSet", "DaemonSet", "Service")), "")), "Safe: Applying 15 objects is safe, and starts no rollout"},
		{must(production.Apply(ctx, objects(surge(0)), "")), "Strands: Applying 1 object strands 1 pod of 1 workload [infer 2/2] [breaks ml/infer]"},
		{must(production.Fit(ctx, readiness.Ref{Kind: "deploy", Namespace: "shop", Name: "api"})), "NoRoom: No more pods of deployment/api fit, even with preemption"},
		{must(production.Fit(ctx, readiness.Ref{Kind: "deploy", Namespace: "ml", Name: "infer"})), "Safe: 1 more pod of deployment/infer fits, and preemption makes no room for more"},
		{must(production.FitManifest(ctx, objects(urgent), "")), "Safe: 3 more pods of pod/urgent fit, but only with preemption [infer 0/5] [breaks ml/infer]"},
		{must(production.Nodes(ctx)), "NoRoom: 3 more nodes would place 4 Pending pods, and no node of today's pools helps the other 6"},
	} {
		equal(t, "the result", fmt.Sprintf("%s: %s%s", test.result.Verdict, test.result.Summary, harms(test.result.Impact)), test.want)
	}
}

func TestTheSameAnswerEveryTime(t *testing.T) {
	t.Parallel()
	ask := func() string {
		return string(must(json.MarshalIndent(must(open(t, sourceOf(productionDump())).Drain(t.Context(), twin.NodeSelection{Selector: "pool in (general, spot)"})), "", " ")))
	}
	equal(t, "the second answer", ask(), ask())
}

func TestAbsentOwnersReplaceTheirPods(t *testing.T) {
	t.Parallel()
	partial := open(t, sourceOf(only(productionDump(), "Node", "Pod", "PodDisruptionBudget")))
	equal(t, "a drain", must(partial.Drain(t.Context(), nodes("system-0"))).Summary, "Draining system-0 is safe, with 1 pod replaced")
	equal(t, "a budget of maxUnavailable", harms(must(partial.Drain(t.Context(), nodes("db-0"))).Impact), " [kafka 2/3]")
	// The new node gets a copy of node-exporter, which holds the port.
	unhelped := must(partial.Nodes(t.Context())).Unhelped
	equal(t, "port-clash stays Pending", slices.ContainsFunc(unhelped, func(p twin.Problem) bool { return p.Cause == twin.HostPort }), true)
}

func TestBadQuestions(t *testing.T) {
	t.Parallel()
	ctx, production := t.Context(), open(t, sourceOf(productionDump()))
	failure := func(_ any, err error) string { return fmt.Sprint(err) }
	for want, got := range map[string]string{
		`no node "nope"`:                        failure(production.Drain(ctx, nodes("nope"))),
		"either nodes or a selector":            failure(production.Fail(ctx, nodes())),
		"no node matches pool=nope":             failure(production.Fail(ctx, twin.NodeSelection{Selector: "pool=nope"})),
		"choose from db, general, gpu, spot":    failure(production.WithNodes(ctx, twin.NodeGroup{Pool: "nope", Count: 1})),
		"cannot add -1 nodes":                   failure(production.WithNodes(ctx, twin.NodeGroup{Pool: "db", Count: -1})),
		"cannot count more pods of a DaemonSet": failure(production.Fit(ctx, readiness.Ref{Kind: "ds", Namespace: "monitoring", Name: "logs"})),
		"no such kind":                          failure(production.Apply(ctx, objects("{apiVersion: apps/v1, kind: Deploymnet, metadata: {name: a}}"), "")),
		"has no nodes":                          failure(open(t, sourceOf(only(productionDump(), "Pod"))).Nodes(ctx)),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func BenchmarkDrainEach(b *testing.B) {
	production := open(b, sourceOf(productionDump()))
	for b.Loop() {
		must(production.DrainEach(b.Context(), nodes()))
	}
}
