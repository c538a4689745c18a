package controlplane

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/objectbehavior"
)

var gadgetResource = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "gadgets"}

func gadgets(subresources string) string {
	return `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: gadgets, kind: Gadget}
  versions: [{name: v1, served: true, storage: true, subresources: {` + subresources + `}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`
}

func gadgetBehavior(name, spec string) string {
	return fmt.Sprintf("{apiVersion: minicp.dev/v1alpha1, kind: ObjectBehavior, metadata: {name: %s}, spec: {resource: gadgets.example.com, %s}}", name, spec)
}

func gadget(size int) string {
	return fmt.Sprintf("{apiVersion: example.com/v1, kind: Gadget, metadata: {name: g}, spec: {size: %d}}", size)
}

func (c *testCluster) gadgetStatus(field string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(got(c.dynamic.Resource(gadgetResource).Namespace("default").Get(c.ctx, "g", metav1.GetOptions{})).Object, "status", field)
	return value
}

func (c *testCluster) wantEvents(parts ...string) {
	c.t.Helper()
	var all []string
	for _, event := range got(c.CoreV1().Events("default").List(c.ctx, metav1.ListOptions{})).Items {
		all = append(all, event.Type+" "+event.Reason+" "+event.InvolvedObject.Name+": "+event.Message)
	}
	wantError(c.t, errors.New(strings.Join(all, "\n")), parts...)
}

func TestObjectBehaviorsChainOnceForEachGeneration(t *testing.T) {
	t.Parallel()
	for name, subresources := range map[string]string{"status subresource": "status: {}", "no subresource": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := start(t, Config{})
			c.given(gadgetBehavior("begin", `status: {phase: Creating, runs: "${object.?status.?runs.orValue(0) + 1}"},
				create: [{apiVersion: v1, kind: ConfigMap, metadata: {name: "${object.metadata.name}-size"}, data: {size: "${string(object.spec.size)}"}}]`))
			c.given(gadgetBehavior("finish", `when: "object.?status.?phase.orValue('') == 'Creating'", after: 1h,
				status: {phase: Done}, conditions: [{type: Ready, status: "${object.spec.size > 0}"}]`))
			c.given(gadgets(subresources))
			want := func(text string) {
				t.Helper()
				size := got(c.CoreV1().ConfigMaps("default").Get(c.ctx, "g-size", metav1.GetOptions{})).Data["size"]
				if have := fmt.Sprint(c.gadgetStatus("phase"), " runs=", c.gadgetStatus("runs"), " size=", size); have != text {
					t.Fatalf("got %s, want %s", have, text)
				}
			}
			c.given(gadget(1))
			must(t, c.Advance(c.ctx, 40*time.Minute))
			want("Creating runs=1 size=1")

			// Neither the finished run nor the pending one starts again.
			c = wrap(t, got(c.Restart(c.ctx)))
			must(t, c.Advance(c.ctx, 21*time.Minute))
			want("Done runs=1 size=1")
			client := got(readiness.New(c.RESTConfig()))
			defer client.Close()
			if d := got(client.Diagnose(c.ctx, readiness.Ref{Kind: "gadget", Name: "g"})); d.State != readiness.Ready {
				t.Errorf("its condition is not true for its generation: %s", d)
			}

			c.given(gadget(2))
			want("Creating runs=2 size=2")
			must(t, c.Advance(c.ctx, 5*time.Hour))
			want("Done runs=2 size=2")

			must(t, c.dynamic.Resource(gadgetResource).Namespace("default").Delete(c.ctx, "g", metav1.DeleteOptions{}))
			must(t, c.Settle(c.ctx))
			_, err := c.CoreV1().ConfigMaps("default").Get(c.ctx, "g-size", metav1.GetOptions{})
			wantError(t, err, "not found")
			if left := got(c.dynamic.Resource(objectbehavior.Records).List(c.ctx, metav1.ListOptions{})).Items; len(left) > 0 {
				t.Errorf("records are left: %v", left)
			}
		})
	}
}

func TestObjectBehaviorFailuresAreEvents(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	wantError(t, c.ApplyYAML(c.ctx, gadgetBehavior("bad", `status: {a: "${1 +}"}`)), "spec.status.a")
	c.given(gadgets("status: {}"))
	c.given(`{apiVersion: v1, kind: Secret, metadata: {name: mine}}`)
	c.given(gadgetBehavior("a-typo", `status: {a: "${object.spec.sise}"}`))
	c.given(gadgetBehavior("b-invalid", `create: [{apiVersion: v1, kind: Secret, metadata: {name: Upper}}]`))
	c.given(gadgetBehavior("c-taken", `status: {done: true}, create: [{apiVersion: v1, kind: Secret, metadata: {name: mine}, stringData: {a: b}}]`))
	c.given(gadget(1))
	c.wantEvents("Warning BehaviorFailed g: ObjectBehavior a-typo: spec.status.a: no such key: sise",
		`Warning BehaviorFailed g: ObjectBehavior b-invalid: spec.create[0], Secret "Upper"`, "Warning BehaviorSkipped g")
	if mine := got(c.CoreV1().Secrets("default").Get(c.ctx, "mine", metav1.GetOptions{})); len(mine.Data)+len(mine.OwnerReferences) > 0 || c.gadgetStatus("done") != true {
		t.Errorf("the user's Secret was changed, or the failures held up another behavior: %v", mine)
	}
}

func TestObjectBehaviorThatFeedsItselfBacksOff(t *testing.T) {
	t.Parallel()
	c := start(t, Config{Nodes: NoNodes})
	c.given(gadgets("status: {}"))
	c.given(gadgetBehavior("double", `create: [
		{apiVersion: example.com/v1, kind: Gadget, metadata: {name: "${object.metadata.name}0"}},
		{apiVersion: example.com/v1, kind: Gadget, metadata: {name: "${object.metadata.name}1"}}]`))
	began := c.Now()
	c.given(gadget(1))
	must(t, c.Advance(c.ctx, 10*time.Second))
	c.wantEvents("Warning BehaviorBackOff")
	count := len(got(c.dynamic.Resource(gadgetResource).List(c.ctx, metav1.ListOptions{})).Items)
	if most := int(c.Now().Sub(began).Seconds() * 10); count < 7 || count > most {
		t.Errorf("there are %d gadgets, want 7 to %d", count, most)
	}
}

func TestObjectBehaviorHasOnlyItsAuthorsRights(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	c.given(gadgets("status: {}"))
	role := func(rules string) {
		c.given(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: dev},
			rules: [{apiGroups: [minicp.dev], resources: ["*"], verbs: ["*"]}, ` + rules + `]}`)
	}
	c.given(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: dev},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: dev}, subjects: [{kind: User, name: dev}]}`)
	asDev := func(text string) error {
		return Manifests{Paths: []string{"-"}, Stdin: strings.NewReader(text)}.ApplyTo(c.ctx, got(c.UserConfig("dev")))
	}
	const escalate = `create: [{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: up},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: dev}]}]`
	const mayRead = `{apiGroups: [example.com], resources: [gadgets], verbs: ["*"]}`

	role("")
	wantError(t, asDev(gadgetBehavior("b", "")), `cannot get resource "gadgets"`)
	role(mayRead)
	wantError(t, asDev(gadgetBehavior("b", "status: {a: 1}")), `cannot patch resource "gadgets/status"`)
	wantError(t, asDev(gadgetBehavior("b", escalate)), `cannot create resource "rolebindings"`)

	// Editing the administrator's behavior makes it the editor's, whatever status the editor claims.
	role(mayRead + `, {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [create, patch]}`)
	c.given(gadgetBehavior("b", ""))
	must(t, asDev(strings.TrimSuffix(gadgetBehavior("b", escalate), "}")+", status: {author: {username: admin, groups: [system:masters]}}}"))
	c.given(gadget(1))
	c.wantEvents(`user "dev"`, "attempting to grant RBAC permissions not currently held")

	role("")
	c.given(gadget(2))
	c.wantEvents(`User "dev" cannot get resource "gadgets"`)
}
