package controlplane

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
)

func TestYAMLAliasesInRequestsAreBounded(t *testing.T) {
	t.Parallel()
	c := start(t, Config{APIOnly: true})
	c.given(widgets)
	send := func(verb, path, contentType, body string) error {
		return c.CoreV1().RESTClient().Verb(verb).AbsPath(path).Param("fieldManager", "test").
			SetHeader("Content-Type", contentType).Body([]byte(body)).Do(c.ctx).Error()
	}
	const configMaps = "/api/v1/namespaces/default/configmaps"
	bomb := "a: &a " + strings.Repeat("a", 500_000) + "\nb: [" + strings.Repeat("*a,", 400) + "]"
	for _, request := range [][3]string{
		{"POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", "application/yaml"},
		{"PUT", configMaps + "/a", "Application/YAML; charset=utf-8"},
		{"PATCH", configMaps + "/a", "application/apply-patch+yaml"},
		{"DELETE", configMaps + "/a", "application/yaml"},
		{"POST", "/apis/example.com/v1/namespaces/default/widgets", "application/yaml"},
	} {
		if err := send(request[0], request[1], request[2], bomb); !apierrors.IsRequestEntityTooLargeError(err) || !strings.Contains(err.Error(), "aliases") {
			t.Errorf("%v gives %.200v", request, err)
		}
	}
	if err := send("POST", "/api/v1/namespaces/default/pods", "application/json", bomb); !apierrors.IsBadRequest(err) {
		t.Errorf("YAML that is sent as JSON gives %.200v", err)
	}
	must(t, send("POST", configMaps, "application/yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: &name a}, data: {b: *name}}"))
	if data := got(c.CoreV1().ConfigMaps("default").Get(c.ctx, "a", metav1.GetOptions{})).Data; data["b"] != "a" {
		t.Errorf("a small alias gives %v", data)
	}
}

func TestALargeObjectReachesWatchesInEveryEncoding(t *testing.T) {
	t.Parallel()
	c := start(t, Config{APIOnly: true})
	var watches []watch.Interface
	for _, encoding := range []string{"application/json", "application/json", "application/vnd.kubernetes.protobuf"} {
		config := c.RESTConfig()
		config.ContentType = encoding
		watches = append(watches, got(got(kubernetes.NewForConfig(config)).CoreV1().ConfigMaps("default").Watch(c.ctx, metav1.ListOptions{})))
	}
	client, large := c.CoreV1().ConfigMaps("default"), map[string]string{"a": strings.Repeat("a", 100_000)}
	created := got(client.Create(c.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Data: large}, metav1.CreateOptions{}))
	must(t, client.Delete(c.ctx, "a", metav1.DeleteOptions{}))
	for _, w := range watches {
		for _, want := range []watch.EventType{watch.Added, watch.Deleted} {
			event := <-w.ResultChan()
			obj, ok := event.Object.(*corev1.ConfigMap)
			if !ok || event.Type != want || obj.Data["a"] != large["a"] || (obj.ResourceVersion == created.ResourceVersion) != (want == watch.Added) {
				t.Errorf("want %s, got %s %.200v", want, event.Type, event.Object)
			}
		}
		w.Stop()
	}
}
