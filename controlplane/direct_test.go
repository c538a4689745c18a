package controlplane

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/minicp-dev/minicp/internal/kube"
)

var generated = regexp.MustCompile(`[0-9a-f-]{36}|\d{4}-\d\d-\d\dT[\d:]+Z|kube-api-access-\w+|"resourceVersion": "\d+"`)

// playOperations returns each answer, without the values that no two runs share.
func playOperations(c *testCluster, api kube.API) (answers []string) {
	var latest *corev1.Pod
	note := func(obj kube.Object, err error) {
		if err != nil {
			answers = append(answers, generated.ReplaceAllString(err.Error(), "_"))
			return
		}
		latest = obj.(*corev1.Pod).DeepCopy()
		shown := latest.DeepCopy()
		shown.TypeMeta = metav1.TypeMeta{}
		// Their order follows the second in which each was written.
		slices.SortFunc(shown.ManagedFields, func(a, b metav1.ManagedFieldsEntry) int {
			return strings.Compare(a.Manager+"/"+a.Subresource, b.Manager+"/"+b.Subresource)
		})
		answers = append(answers, generated.ReplaceAllString(string(got(json.MarshalIndent(shown, "", " "))), "_"))
	}
	pod := func(namespace, name, image string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: image}}}}
	}
	note(api.Create(c.ctx, pod("default", "made", "nginx")))
	note(api.Create(c.ctx, pod("default", "made", "nginx")))
	note(api.Create(c.ctx, pod("default", "invalid", "")))
	note(api.Create(c.ctx, pod("default", "refused", "forbidden")))
	note(api.Create(c.ctx, pod("nowhere", "lost", "nginx")))
	got(c.CoreV1().Pods("default").Create(c.ctx, pod("default", "users", "nginx"), metav1.CreateOptions{FieldManager: "user"}))

	for _, name := range []string{"made", "users"} {
		like := pod("default", name, "")
		note(api.Get(c.ctx, like))
		stale := latest.DeepCopy()
		latest.Labels, latest.Status.Message = map[string]string{"tier": "web"}, "ignored"
		note(api.Update(c.ctx, latest, ""))
		note(api.Update(c.ctx, stale, ""))
		latest.Spec.Containers[0].Image = "forbidden"
		note(api.Update(c.ctx, latest, ""))
		latest.Status.Phase = corev1.PodRunning
		note(api.Update(c.ctx, latest, "status"))
		binding := &corev1.Binding{ObjectMeta: like.ObjectMeta, Target: corev1.ObjectReference{Name: "node"}}
		must(c.t, api.Bind(c.ctx, binding))
		note(nil, api.Bind(c.ctx, binding))
		note(nil, api.Delete(c.ctx, like, *metav1.NewPreconditionDeleteOptions("other")))
		must(c.t, api.Delete(c.ctx, like, metav1.DeleteOptions{}))
		note(api.Get(c.ctx, like))
		must(c.t, api.Delete(c.ctx, like, *metav1.NewDeleteOptions(0)))
		note(api.Get(c.ctx, like))
	}
	return answers
}

func TestDirectPathAnswersAsHTTPDoes(t *testing.T) {
	t.Parallel()
	play := func(path func(*testCluster) kube.API) []string {
		c := start(t, Config{Controllers: []string{"serviceaccount"}})
		c.given(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: images}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]}
  validations: [{expression: "object.spec.containers[0].image != 'forbidden'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: images}
spec: {policyName: images, validationActions: [Deny]}`)
		return playOperations(c, path(c))
	}
	direct := play(func(c *testCluster) kube.API { return c.env.API })
	overHTTP := play(func(c *testCluster) kube.API {
		config := c.RESTConfig()
		config.UserAgent = "kube-apiserver"
		return kube.NewRESTAPI(got(kubernetes.NewForConfig(config)), got(dynamic.NewForConfig(config)), nil)
	})
	if diff := cmp.Diff(overHTTP, direct); diff != "" {
		t.Errorf("(-HTTP +direct):\n%s", diff)
	}
	for _, want := range []string{"already exists", "Required value", "denied request", "has been modified", `"subresource": "status"`} {
		if !strings.Contains(strings.Join(direct, "\n"), want) {
			t.Errorf("no answer has %q", want)
		}
	}
}
