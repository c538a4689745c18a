package deployment

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/plantest"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/revision"
)

func web(more ...string) *appsv1.Deployment {
	return plantest.Object[appsv1.Deployment](append([]string{`
metadata: {name: web}
spec:
  replicas: 10
  progressDeadlineSeconds: 600
  selector: {matchLabels: {app: web}}
  strategy: {rollingUpdate: {maxSurge: 3, maxUnavailable: 2}}
  template: {metadata: {labels: {app: web}}, spec: {hostname: new}}`}, more...)...)
}

// sets reads "NAME AVAILABLE/SIZE, ...", from the oldest. The one named new has the
// Deployment's template, and a "?" after a name marks a status that lags.
func sets(d *appsv1.Deployment, list string) (all []*appsv1.ReplicaSet) {
	for text := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		var name string
		var available, replicas int32
		if _, err := fmt.Sscanf(text, "%s %d/%d", &name, &available, &replicas); err != nil {
			panic(err)
		}
		name, lags := strings.CutSuffix(name, "?")
		rs := plantest.Object[appsv1.ReplicaSet](fmt.Sprintf(`
metadata:
  name: %s
  labels: {app: web}
  annotations: {%s: "%d", %s: "10", %s: "13"}
spec: {replicas: %d, template: {metadata: {labels: {app: web}}, spec: {hostname: %[1]s}}}
status: {replicas: %[6]d, availableReplicas: %d}`, name, revision.DeploymentAnnotation, len(all)+1, desiredReplicasAnnotation, maxReplicasAnnotation, replicas, available))
		rs.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(d, kind)}
		if lags {
			rs.Generation++
		}
		all = append(all, rs)
	}
	return all
}

func planFor(now time.Time, d *appsv1.Deployment, list string) reconcile.Plan {
	return plan(now, d, inputs{
		candidates: sets(d, list), nameTaken: func(string) bool { return false },
		hasLivePods: func(rs *appsv1.ReplicaSet) bool { return rs.Name == "lingering" },
	})
}

func TestSizes(t *testing.T) {
	const recreate = "spec: {strategy: {type: Recreate}}"
	for _, c := range []struct{ name, change, sets, want string }{
		{"starts at full size", "", "", "create new 10"},
		{"surges", "", "old 10/10", "create new 3"},
		{"spends unavailability", "", "old 10/10, new 0/3", "update old 8"},
		{"scales up to maxSurge", "", "old 8/8, new 0/3", "update new 5"},
		{"stops at both limits", "", "old 8/8, new 0/5", ""},
		{"goes on as pods become available", "", "old 8/8, new 4/5", "update old 4"},
		{"drops unavailable pods first", "", "old 8/8, bad 0/5, new 0/0", "update bad 0"},
		{"distrusts a status that lags", "", "old? 8/8, new 3/3", ""},
		{"scales in proportion", "spec: {replicas: 15}", "old 8/8, new 0/5", "update old 11, update new 7"},
		{"scales to nothing", "spec: {replicas: 0}", "old 8/8, new 0/5", "update old 0, update new 0"},
		{"only scales while paused", "spec: {replicas: 4, paused: true}", "old 10/10", "update old 4"},
		{"is never stuck at no surge and none unavailable", "spec: {strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1%}}}", "old 10/10, new 0/0", "update old 9"},
		{"recreates after emptying", recreate, "old 10/10", "update old 0"},
		{"recreates after the last pod", recreate, "lingering 0/0", ""},
		{"recreates at full size", recreate, "old 0/0", "create new 10"},
		{"trims history when complete", "spec: {revisionHistoryLimit: 1}", "a 0/0, b 0/0, new 10/10", "delete a 0"},
		{"keeps history until then", "spec: {revisionHistoryLimit: 1}", "a 0/0, b 0/0, new 9/10", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			var got []string
			for _, step := range planFor(plantest.Noon(), web(c.change), c.sets).Steps {
				for _, write := range step.Writes {
					if rs, ok := write.Object.(*appsv1.ReplicaSet); ok {
						got = append(got, fmt.Sprint(write.Verb, " ", rs.Spec.Template.Spec.Hostname, " ", size(rs)))
					}
				}
			}
			plantest.Equal(t, strings.Join(got, ", "), c.want)
		})
	}
}

func TestProgressDeadline(t *testing.T) {
	d := web()
	for _, c := range []struct {
		minute       time.Duration
		sets, reason string
	}{
		{0, "old 10/10", reasonCreated},
		{9, "old 8/8, new 0/5", reasonUpdated},
		{18, "old 8/8, new 0/5", reasonUpdated},
		{19, "old 8/8, new 0/5", reasonTimedOut},
		{20, "old 0/0, new 10/10", reasonComplete},
		{99, "old 0/0, new 3/10", reasonComplete},
	} {
		for _, written := range plantest.Written[*appsv1.Deployment](planFor(plantest.Noon().Add(c.minute*time.Minute), d, c.sets)) {
			d = written
		}
		plantest.Equal(t, condition(&d.Status, appsv1.DeploymentProgressing).Reason, c.reason)
	}
}

func TestCollisionGivesAnotherName(t *testing.T) {
	first := plantest.Written[*appsv1.ReplicaSet](planFor(plantest.Noon(), web(), ""))[0].Name
	in := inputs{nameTaken: func(name string) bool { return name == first }}
	p := plan(plantest.Noon(), web(), in)
	plantest.Expect(t, p, "update Deployment web status")
	p = plan(plantest.Noon(), plantest.Written[*appsv1.Deployment](p)[0], in)
	if made := plantest.Written[*appsv1.ReplicaSet](p); len(made) != 1 || made[0].Name == first {
		t.Errorf("after a collision on %s:\n%s", first, p)
	}
}
