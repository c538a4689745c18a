package controlplane

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/minicp-dev/minicp/controlplane/control"
)

func (c *testCluster) historyText(query control.Query) string {
	var lines []string
	for _, w := range got(c.History(query)) {
		lines = append(lines, w.String())
	}
	return strings.Join(lines, "\n")
}

func wantText(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("no match for %s in:\n%s", pattern, text)
		}
	}
}

func TestHistorySaysWhoChangedAFieldAndWhy(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	c.given(web + "---" + widgets + "---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}")
	c = wrap(t, got(c.Restart(c.ctx)))
	mark := got(c.Mark())
	c.given(strings.Replace(web, "nginx", "caddy", 1) + "---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, size: 2}")

	own := c.historyText(control.Query{Resource: "deployments.apps", Name: "web", After: mark})
	wantText(t, own, `admin  patch  deployments.apps/default/web  spec.template.spec.containers\[app\].image: "nginx" -> "caddy"`,
		`deployment-controller  update  deployments.apps/default/web/status`)
	all := c.historyText(control.Query{Resource: "deployments.apps", Name: "web", Owned: true, After: mark})
	wantText(t, all, `deployment-controller  create  replicasets.apps/default/web-\w+  \(after a write of deployments.apps/default/web\)`,
		`system:kube-scheduler  create  pods/default/web-\S+/binding  .*spec.nodeName`, `system:node:node-\d  update  pods/default/web-\S+/status`)
	if strings.Contains(own, "  pods/") || strings.Contains(all, "  widgets") {
		t.Errorf("other objects' writes are included:\n%s", all)
	}
	wantText(t, c.historyText(control.Query{User: "admin", After: mark}), `widgets.example.com/default/w  size: 1 -> 2`)
}

func TestHistoryHasRejectionsAndNoSecretValues(t *testing.T) {
	t.Parallel()
	c := start(t, Config{APIOnly: true})
	for _, value := range []string{"hunter1", "hunter2"} {
		c.given(`{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {note: ` + value + `}}, stringData: {password: ` + value + `}}`)
		got(c.CoreV1().Secrets("default").Patch(c.ctx, "s", types.MergePatchType,
			[]byte(`{"metadata": {"annotations": {"`+corev1.LastAppliedConfigAnnotation+`": "`+value+`"}}}`), metav1.PatchOptions{}))
	}
	got(c.CoreV1().Secrets("default").Patch(c.ctx, "s", types.MergePatchType, []byte("{}"), metav1.PatchOptions{}))
	wantError(t, c.ApplyYAML(c.ctx, `{apiVersion: v1, kind: Secret, metadata: {name: Bad}}`), "invalid")
	stranger := got(kubernetes.NewForConfig(got(c.UserConfig("stranger\x1b")))).CoreV1()
	wantError(t, stranger.Secrets("default").Delete(c.ctx, "s", metav1.DeleteOptions{}), "forbidden")
	_, err := stranger.Pods("default").List(c.ctx, metav1.ListOptions{})
	wantError(t, err, "forbidden")

	wantText(t, c.historyText(control.Query{Resource: "secrets"}), `patch  secrets/default/s  data.password`, `last-applied-configuration`, `secrets/default/s  no change`,
		`secrets/default/Bad  rejected: 422`, `stranger\\x1b  delete  secrets/default/s  rejected: 403`)
	if served := string(got(c.raw("/apis/minicp.dev/v1alpha1/writes"))); !strings.Contains(served, "data.password") || regexp.MustCompile("hunter|aHVudGVy").MatchString(served) {
		t.Errorf("the served history lacks the field, or has its value:\n%s", served)
	}
	want := []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}},
		{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"delete"}},
	}
	if diff := cmp.Diff(want, got(c.RulesNeeded("stranger\x1b"))); diff != "" {
		t.Error(diff)
	}
}

func TestHistoryIsBoundedAndCanBeOff(t *testing.T) {
	t.Parallel()
	c := start(t, Config{APIOnly: true})
	for i := range 20 {
		got(c.CoreV1().ConfigMaps("default").Create(c.ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("large-", i)}, Data: map[string]string{"a": strings.Repeat("a", 1e6)},
		}, metav1.CreateOptions{}))
	}
	if writes, err := c.History(control.Query{Resource: "configmaps"}); !errors.Is(err, ErrHistoryTruncated) || len(writes) != 16 {
		t.Errorf("got %d writes, and the error %v", len(writes), err)
	}
	_, err := start(t, Config{APIOnly: true, NoHistory: true}).History(control.Query{})
	wantError(t, err, "--no-history")
}

func TestRouteObjectTakesEffectAtOnce(t *testing.T) {
	t.Parallel()
	routes, ca := serveService(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	c := start(t, Config{APIOnly: true})
	c.given(secretsWebhook(ca))
	_, err := c.createSecret()
	wantError(t, err, "has only simulated pods")

	api := c.dynamic.Resource(control.GroupVersion.WithResource("routes"))
	create := func(address string) error {
		_, err := api.Create(c.ctx, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "minicp.dev/v1alpha1", "kind": "Route", "metadata": map[string]any{"name": "hook"}, "spec": map[string]any{"service": "default/hook", "address": address},
		}}, metav1.CreateOptions{})
		return err
	}
	wantError(t, create("nowhere"), "spec.address")
	must(t, create(routes["default/hook"]))
	c = wrap(t, got(c.Restart(c.ctx)))
	_, err = c.createSecret()
	wantError(t, err, "418")

	must(t, c.dynamic.Resource(control.GroupVersion.WithResource("routes")).Delete(c.ctx, "hook", metav1.DeleteOptions{}))
	_, err = c.createSecret()
	wantError(t, err, "has only simulated pods")
}
