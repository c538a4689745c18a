package readiness_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/controlplane/readiness"
)

// database creates a StatefulSet whose container mounts its claim. A kubelet would not wait for an unmounted one.
func database(cp *cptest.Cluster) {
	set := workload("StatefulSet", "db", `volumes: [{name: v, configMap: {name: config}}]`,
		`replicas: 3, volumeClaimTemplates: [{metadata: {name: data}, spec: {`+claimSpec+`}}]`)
	apply(cp, object("v1", "ConfigMap", "config", ""), strings.Replace(set, "volumeMounts: [", "volumeMounts: [{name: data, mountPath: /data}, ", 1))
}

// replacements returns a function that names the pods and claims that are new since it was last called.
func replacements(t *testing.T, cp *cptest.Cluster) func() string {
	known := map[types.UID]bool{}
	look := func() string {
		var names []string
		note := func(meta metav1.ObjectMeta) {
			if !known[meta.UID] || meta.DeletionTimestamp != nil {
				known[meta.UID], names = true, append(names, meta.Name)
			}
		}
		pods, err := cp.Client().CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{})
		must(t, err)
		claims, err := cp.Client().CoreV1().PersistentVolumeClaims("default").List(t.Context(), metav1.ListOptions{})
		must(t, err)
		for _, pod := range pods.Items {
			note(pod.ObjectMeta)
		}
		for _, claim := range claims.Items {
			note(claim.ObjectMeta)
		}
		return strings.Join(names, " ")
	}
	look()
	return look
}

func TestRoll(t *testing.T) {
	t.Parallel()
	cp, client := start(t, controlplane.Config{})
	database(cp)
	replaced := replacements(t, cp)
	var steps []string
	must(t, client.Roll(t.Context(), ref("sts/db"), readiness.RollOptions{Grace: time.Hour, Progress: func(f readiness.Finding) { steps = append(steps, f.String()) }}))
	if want := []string{
		"pod/db-2: deleted", "pod/db-2: is Ready (1 of 3)", "pod/db-1: deleted", "pod/db-1: is Ready (2 of 3)", "pod/db-0: deleted", "pod/db-0: is Ready (3 of 3)",
	}; !slices.Equal(steps, want) {
		t.Errorf("the steps are %q", steps)
	}
	if got := replaced(); got != "db-0 db-1 db-2" {
		t.Errorf("a plain roll replaced %s", got)
	}
	must(t, client.Roll(t.Context(), ref("sts/db"), readiness.RollOptions{Grace: time.Hour, RecreateClaims: true}))
	if got := replaced(); got != "db-0 db-1 db-2 data-db-0 data-db-1 data-db-2" {
		t.Errorf("a roll with claims replaced %s", got)
	}

	must(t, cp.Client().CoreV1().ConfigMaps("default").Delete(t.Context(), "config", metav1.DeleteOptions{}))
	err := client.Roll(t.Context(), ref("sts/db"), readiness.RollOptions{Grace: -1})
	if blocked, ok := errors.AsType[*readiness.BlockedError](err); !ok || blocked.Cause() != readiness.MissingConfigMap {
		t.Errorf("a blocked roll gives %v", err)
	}
	if got := replaced(); got != "db-2" {
		t.Errorf("a blocked roll replaced %s", got)
	}
	if err := client.Roll(t.Context(), ref("pod/db-0"), readiness.RollOptions{}); err == nil || !strings.Contains(err.Error(), "only StatefulSets") {
		t.Errorf("rolling a pod gives %v", err)
	}
}

func TestRollCreatesAClaimThatTheControllerDoesNot(t *testing.T) {
	t.Parallel()
	cp, client := start(t, controlplane.Config{Faults: []controlplane.Fault{
		{User: "system:serviceaccount:kube-system:statefulset-controller", Verb: "create", Resource: "persistentvolumeclaims", Status: 500},
	}})
	apply(cp, claim("data-db-0", ""), claim("data-db-1", ""), claim("data-db-2", ""))
	database(cp)
	core := cp.Client().CoreV1()
	must(t, core.ConfigMaps("default").Delete(t.Context(), "config", metav1.DeleteOptions{}))
	must(t, core.Pods("default").Delete(t.Context(), "db-2", metav1.DeleteOptions{}))
	cp.Settle()
	must(t, core.PersistentVolumeClaims("default").Delete(t.Context(), "data-db-2", metav1.DeleteOptions{}))
	cp.Settle()
	apply(cp, object("v1", "ConfigMap", "config", ""))
	var steps []string
	must(t, client.Roll(t.Context(), ref("sts/db"), readiness.RollOptions{Grace: time.Hour, Progress: func(f readiness.Finding) { steps = append(steps, f.String()) }}))
	if steps[0] != "persistentvolumeclaim/data-db-2: was missing, and has been created" || len(steps) != 7 {
		t.Errorf("the steps are %q", steps)
	}
}

func TestRollKeepsTheClaimOfAPodThatMayNotGo(t *testing.T) {
	t.Parallel()
	cp, client := start(t, controlplane.Config{Faults: []controlplane.Fault{{Verb: "delete", Resource: "pods", Status: 403}}})
	database(cp)
	replaced := replacements(t, cp)
	if err := client.Roll(t.Context(), ref("sts/db"), readiness.RollOptions{RecreateClaims: true}); err == nil || !strings.Contains(err.Error(), "deleting pod/db-2") {
		t.Errorf("the roll gives %v", err)
	}
	if got := replaced(); got != "" {
		t.Errorf("the roll touched %s", got)
	}
}

func TestRollAndALostClaim(t *testing.T) {
	t.Parallel()
	cp, client := start(t, controlplane.Config{})
	database(cp)
	core := cp.Client().CoreV1()
	lose := func() {
		claim, err := core.PersistentVolumeClaims("default").Get(t.Context(), "data-db-1", metav1.GetOptions{})
		must(t, err)
		must(t, core.PersistentVolumes().Delete(t.Context(), claim.Spec.VolumeName, metav1.DeleteOptions{}))
		_, err = core.PersistentVolumes().Patch(t.Context(), claim.Spec.VolumeName, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
		must(t, err)
		cp.Settle()
	}
	lose()
	replaced := replacements(t, cp)
	err := client.Roll(t.Context(), ref("sts/db"), readiness.RollOptions{Grace: -1})
	if blocked, ok := errors.AsType[*readiness.BlockedError](err); !ok || blocked.Cause() != readiness.LostClaim {
		t.Errorf("a plain roll gives %v", err)
	}
	if got := replaced(); got != "" {
		t.Errorf("a roll that could not end replaced %s", got)
	}
	must(t, core.Pods("default").Delete(t.Context(), "db-1", metav1.DeleteOptions{}))
	cp.Settle()
	must(t, client.Roll(t.Context(), ref("sts/db"), readiness.RollOptions{RecreateClaims: true}))
	if got := replaced(); got != "db-0 db-1 db-2 data-db-0 data-db-1 data-db-2" {
		t.Errorf("a roll with claims replaced %s", got)
	}
}

func TestPodsOnNewClaimsStartWithoutAWarning(t *testing.T) {
	t.Parallel()
	cp, _ := start(t, controlplane.Config{})
	database(cp)
	events, err := cp.Client().CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=FailedMount"})
	must(t, err)
	for _, event := range events.Items {
		t.Errorf("%s: %s", event.InvolvedObject.Name, event.Message)
	}
}
