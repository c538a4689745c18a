package controlplane

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (c *testCluster) podUIDs() (uids string) {
	for _, pod := range c.pods() {
		if pod.DeletionTimestamp == nil {
			uids += string(pod.UID) + " "
		}
	}
	return uids
}

func TestDeletingTheLeaseNamespaceEvictsNothing(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	c.given(web)
	before := c.podUIDs()
	must(t, c.CoreV1().Namespaces().Delete(c.ctx, corev1.NamespaceNodeLease, metav1.DeleteOptions{}))
	must(t, c.Advance(c.ctx, 10*time.Minute))
	if leases := got(c.CoordinationV1().Leases(corev1.NamespaceNodeLease).List(c.ctx, metav1.ListOptions{})).Items; len(leases) != 3 {
		t.Errorf("got %d leases, want 3", len(leases))
	}
	if after := c.podUIDs(); after != before {
		t.Errorf("the pods were %s and are %s", before, after)
	}
}

func TestTheKubernetesServiceComesBack(t *testing.T) {
	t.Parallel()
	for name, obstacle := range map[string]string{
		"quota": `{apiVersion: v1, kind: ResourceQuota, metadata: {name: obstacle}, spec: {hard: {services: "0"}}}`,
		"webhook": `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: obstacle}, webhooks: [{
  name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: gone}},
  rules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: [CREATE, UPDATE]}]}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := Config{DataDir: t.TempDir()}
			c := start(t, config)
			address := got(c.CoreV1().Services("default").Get(c.ctx, "kubernetes", metav1.GetOptions{})).Spec.ClusterIP
			c.given(obstacle)
			must(t, c.CoreV1().Services("default").Delete(c.ctx, "kubernetes", metav1.DeleteOptions{}))
			must(t, c.Close())

			c = start(t, config)
			if warnings := strings.Join(c.Warnings(), "\n"); !strings.Contains(warnings, "Service kubernetes") {
				t.Errorf("got warnings %q, want one about the Service", warnings)
			}
			must(t, c.AdmissionregistrationV1().ValidatingWebhookConfigurations().DeleteCollection(c.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
			must(t, c.CoreV1().ResourceQuotas("default").DeleteCollection(c.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
			must(t, c.Settle(c.ctx))
			if again := got(c.CoreV1().Services("default").Get(c.ctx, "kubernetes", metav1.GetOptions{})).Spec.ClusterIP; again != address {
				t.Errorf("the address was %s and is %s", address, again)
			}
		})
	}
}

func TestAStartSurvivesATakenServiceAddress(t *testing.T) {
	t.Parallel()
	config := Config{DataDir: t.TempDir()}
	c := start(t, config)
	services := c.CoreV1().Services("default")
	address := got(services.Get(c.ctx, "kubernetes", metav1.GetOptions{})).Spec.ClusterIP
	// A mutating webhook rejects the Service before it gets its address. During a later check, the address would be held.
	c.given(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: down}, webhooks: [{
  name: down.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: none, name: none}},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}},
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [services]}]}]}`)
	must(t, services.Delete(c.ctx, "kubernetes", metav1.DeleteOptions{}))
	c.given(`{apiVersion: v1, kind: Service, metadata: {name: other, namespace: kube-public}, spec: {clusterIP: ` + address + `, ports: [{port: 80}]}}`)
	must(t, c.AdmissionregistrationV1().MutatingWebhookConfigurations().Delete(c.ctx, "down", metav1.DeleteOptions{}))
	must(t, c.Close())

	c = start(t, config)
	must(t, c.CoreV1().Services("kube-public").Delete(c.ctx, "other", metav1.DeleteOptions{}))
	// The address is released just after the deletion is seen, so it may take a retry.
	must(t, c.Advance(c.ctx, time.Minute))
	_, err := c.CoreV1().Services("default").Get(c.ctx, "kubernetes", metav1.GetOptions{})
	must(t, err)
}

func TestNothingIsEvictedWhileAllNodesAreUnready(t *testing.T) {
	t.Parallel()
	for _, unlimited := range []bool{false, true} {
		c := start(t, Config{UnlimitedEviction: unlimited})
		c.given(web)
		before := c.podUIDs()
		for _, node := range []string{"node-0", "node-1", "node-2"} {
			must(t, c.StopNode(c.ctx, node))
		}
		must(t, c.Advance(c.ctx, 10*time.Minute))
		if evicted := c.podUIDs() != before; evicted != unlimited {
			t.Errorf("with UnlimitedEviction %v, evicted is %v", unlimited, evicted)
		}
	}
}

func TestAnOwnerOfItselfIsDeletedInTheForeground(t *testing.T) {
	t.Parallel()
	c := start(t, Config{Nodes: NoNodes})
	maps := c.CoreV1().ConfigMaps("default")
	self := got(maps.Create(c.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "self"}}, metav1.CreateOptions{}))
	self.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(self, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
	got(maps.Update(c.ctx, self, metav1.UpdateOptions{}))
	must(t, maps.Delete(c.ctx, "self", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}))
	must(t, c.Settle(c.ctx))
	if _, err := maps.Get(c.ctx, "self", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("got %v, want NotFound", err)
	}
}
