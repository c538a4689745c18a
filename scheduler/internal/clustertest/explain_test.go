package clustertest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/minicp-dev/minicp/scheduler"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

func failures(all []explain.Failure) string {
	var lines []string
	for _, failure := range all {
		lines = append(lines, fmt.Sprintf("%s: %s [%s]", failure.Plugin, failure.Detail, names(failure.Pods)))
	}
	return strings.Join(lines, "\n")
}

func TestExplainShowsEveryFailureAndSuggestions(t *testing.T) {
	t.Parallel()
	c := start(t, scheduler.Config{})
	c.node("a", "z1")
	c.node("b", "z2")
	c.editNode("b", func(node *corev1.Node) { node.Spec.Unschedulable = true })
	c.pod("filler", "3", "nodeName: a")
	c.pod("db", "0", "nodeName: a", "priorityClassName: p30")
	c.pod("web", "2", "priorityClassName: p20", avoids("db", corev1.LabelTopologyZone))
	before := c.allPods()

	explanation := must(explain.For(t.Context(), c.Client(), "default", "web"))
	const antiAffinity = "InterPodAffinity: anti-affinity avoids pods matching app=db, which topology.kubernetes.io/zone=z1 has [db]"
	equal(t, "the failures", failures(explanation.On("a").Failures), "NodeResourcesFit: wants 2 CPU, 1 free of 4 [filler]\n"+antiAffinity)
	result := explanation.On("a").Preemption
	equal(t, "what could be removed", names(result.Removable), "filler")
	equal(t, "what still blocks", failures(result.StillBlocked), antiAffinity)
	equal(t, "the cordoned node", explanation.On("b").Preemption.Verdict, explain.NotHelpful)
	var suggestions []string
	for _, s := range explanation.Suggestions {
		suggestions = append(suggestions, fmt.Sprintf("%s -> %s [%s]", strings.Join(s.Changes, " + "), s.Node, names(s.Victims)))
	}
	equal(t, "the suggestions", strings.Join(suggestions, "\n"), `uncordon b -> b []
make the pod's anti-affinity to app=db over topology.kubernetes.io/zone preferred instead of required -> a [filler]
raise the pod's priority from 20 to 31 or more -> a [db,filler]`)

	// Trying those out has left no trace, in the cluster or in the scheduler.
	c.Settle()
	equal(t, "the pods", cmp.Diff(before, c.allPods()), "")
	equal(t, "the message, again", c.Explain("default", "web").Message, explanation.Message)
}

func TestExplainNewAppliesAdmission(t *testing.T) {
	t.Parallel()
	c := start(t, scheduler.Config{})
	c.node("a", "z1")
	c.ApplyYAML(`{apiVersion: v1, kind: LimitRange, metadata: {name: defaults}, spec: {limits: [{type: Container, defaultRequest: {memory: 9Gi}}]}}`)
	explanation := c.ExplainNew(newPod("new", "1", "priorityClassName: p10"))
	equal(t, "the priority", explanation.Priority, 10)
	equal(t, "the failures", failures(explanation.On("a").Failures), "NodeResourcesFit: wants 9Gi memory, 8Gi free of 8Gi []")
	equal(t, "the suggestion", explanation.Suggestions[0].Changes[0], "lower the pod's memory request from 9Gi to 8Gi")
	c.wantGone("new")

	if _, err := explain.ForNew(t.Context(), c.Client(), newPod("new", "1", "priorityClassName: unknown")); !apierrors.IsForbidden(err) {
		t.Errorf("a pod that admission rejects gave %v", err)
	}
	if _, err := explain.For(t.Context(), c.Client(), "default", "unknown"); !apierrors.IsNotFound(err) {
		t.Errorf("an unknown pod gave %v", err)
	}
}

func TestExplainNeedsItsOwnPermission(t *testing.T) {
	t.Parallel()
	c := start(t, scheduler.Config{})
	c.pod("web", "1")
	grant := func(name, rule string) {
		c.ApplyYAML(fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: [%s]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{kind: User, name: tenant}]`, name, rule))
	}
	config := c.RESTConfig()
	config.Impersonate.UserName = "tenant"
	tenant := must(kubernetes.NewForConfig(config))

	grant("resources", `{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}`)
	if _, err := explain.For(t.Context(), tenant, "default", "web"); !apierrors.IsForbidden(err) {
		t.Errorf("without the permission: %v", err)
	}
	if _, err := explain.ForNew(t.Context(), tenant, newPod("new", "1")); !apierrors.IsForbidden(err) {
		t.Errorf("without the permission, for a new pod: %v", err)
	}
	grant("explain", `{nonResourceURLs: ["/minicp/explain/*"], verbs: [get, post]}`)
	equal(t, "with it", must(explain.For(t.Context(), tenant, "default", "web")).State, explain.Unschedulable)
	equal(t, "with it, for a name that is taken", must(explain.ForNew(t.Context(), tenant, newPod("web", "1"))).DryRun, true)
}

func TestExplainNewAssumesTheClassThatAdmissionGives(t *testing.T) {
	t.Parallel()
	c := startWithStorage(t)
	c.ApplyYAML(`
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: beta, annotations: {storageclass.beta.kubernetes.io/is-default-class: "true"}}
provisioner: disk.example.com
volumeBindingMode: WaitForFirstConsumer
allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [z2]}]}]`)
	explanation := c.ExplainNew(newPod("new", "1",
		"volumes: [{name: data, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]"))
	equal(t, "the summary", explanation.Summary, "fits on 1 of 2 nodes, best on b")
}
