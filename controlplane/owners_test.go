package controlplane

import (
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

func TestEveryBuiltInWriteHasItsManager(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	c.given(web + workloadOf("StatefulSet", `volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]`, "") +
		"\n---\n{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}")
	for _, resource := range c.hub.Resources() {
		for _, obj := range got(c.dynamic.Resource(resource.GroupVersionResource).List(c.ctx, metav1.ListOptions{})).Items {
			if len(obj.GetManagedFields()) == 0 && resource.Kind != "ServiceAccount" { // It has nothing but a name.
				t.Errorf("%s %s has no managedFields", resource.Kind, obj.GetName())
			}
		}
	}
	var managers []string
	for _, entry := range c.pod("w-0").ManagedFields {
		managers = append(managers, path.Join(entry.Manager, entry.Subresource))
	}
	if want := []string{"kube-controller-manager", "kubelet/status"}; !sets.New(managers...).HasAll(want...) {
		t.Errorf("a pod has the managers %v, want %v", managers, want)
	}
}

func TestTheAuditLogNamesEachNodeAndController(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "audit.log")
	c := start(t, Config{AuditLog: log})
	c.given(workloadOf("DaemonSet", "", ""))
	must(t, c.Close())
	text := string(got(os.ReadFile(log)))
	for _, name := range []string{"system:node:node-0", "system:node:node-2", "system:serviceaccount:kube-system:daemon-set-controller"} {
		if !strings.Contains(text, `"username":"`+name+`"`) {
			t.Errorf("no request is by %s", name)
		}
	}
	if strings.Contains(text, "system:node:minicp") {
		t.Error("a kubelet's request names no node")
	}
}
