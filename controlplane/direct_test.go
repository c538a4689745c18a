package controlplane

import (
	"archive/zip"
	stdcmp "cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/minicp-dev/minicp/internal/kube"
)

var generated = regexp.MustCompile(`[0-9a-f-]{36}|\d{4}-\d\d-\d\dT[\d:]+Z|kube-api-access-\w+|"resourceVersion": "\d+"`)

// transcript is an answer without the values that no two runs share.
func transcript(obj kube.Object, err error) string {
	if obj == nil || err != nil {
		return generated.ReplaceAllString(fmt.Sprint(err), "_")
	}
	shown := obj.DeepCopyObject().(kube.Object)
	shown.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	// Their order follows the second in which each was written.
	slices.SortFunc(shown.GetManagedFields(), func(a, b metav1.ManagedFieldsEntry) int {
		return strings.Compare(a.Manager+"/"+a.Subresource, b.Manager+"/"+b.Subresource)
	})
	return generated.ReplaceAllString(string(got(json.MarshalIndent(shown, "", " "))), "_")
}

func directPath(c *testCluster) kube.API { return c.env.API }

// httpPath sends requests through the HTTP handlers, under the identity that directPath has.
func httpPath(c *testCluster) kube.API {
	return kube.NewRESTAPI(c.env.Client, got(dynamic.NewForConfig(c.env.Config)), c.env.Catalog)
}

// playOperations takes pods through their life, and returns each answer.
func playOperations(c *testCluster, api kube.API) (answers []string) {
	var latest *corev1.Pod
	note := func(obj kube.Object, err error) {
		if err == nil {
			latest = obj.(*corev1.Pod).DeepCopy()
		}
		answers = append(answers, transcript(obj, err))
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
	direct, overHTTP := play(directPath), play(httpPath)
	if diff := cmp.Diff(overHTTP, direct); diff != "" {
		t.Errorf("(-HTTP +direct):\n%s", diff)
	}
	for _, want := range []string{"already exists", "Required value", "denied request", "has been modified", `"subresource": "status"`} {
		if !strings.Contains(strings.Join(direct, "\n"), want) {
			t.Errorf("no answer has %q", want)
		}
	}
}

// oneOfEachKind returns an object of each built-in kind, as the format 1 archive has them, ready to be created.
func oneOfEachKind(t *testing.T) (objects []kube.Object) {
	archive := got(zip.OpenReader("testdata/format1.zip"))
	defer func() { must(t, archive.Close()) }()
	var lists map[string][]json.RawMessage
	must(t, json.Unmarshal(got(fs.ReadFile(archive, "objects.json")), &lists))
	for _, list := range slices.Sorted(maps.Keys(lists)) {
		for kind := range scheme.Scheme.AllKnownTypes() {
			resource, _ := meta.UnsafeGuessKindToResource(kind)
			// Webhooks are never called for the admission kinds.
			if !strings.HasSuffix(list, "/"+path.Join(stdcmp.Or(kind.Group, "api"), kind.Version, resource.Resource)) ||
				len(lists[list]) == 0 || kind.Group == "admissionregistration.k8s.io" {
				continue
			}
			obj := got(scheme.Scheme.New(kind)).(kube.Object)
			must(t, json.Unmarshal(lists[list][0], obj))
			obj.SetResourceVersion("")
			obj.SetManagedFields(nil)
			obj.SetUID("")
			// The server restores its own objects, which would race with the test's writes.
			if obj.GetName() == "kubernetes" {
				obj.SetName("sample")
			}
			switch obj := obj.(type) {
			case *batchv1.Job:
				obj.Spec.ManualSelector = new(true)
			case *corev1.Service:
				obj.Spec.ClusterIP, obj.Spec.ClusterIPs = "10.96.7.7", nil
			case *networkingv1.IPAddress:
				obj.Name = "192.0.2.1"
			}
			if obj.GetNamespace() != "" {
				obj.SetNamespace("default")
			}
			owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: "owner", UID: "owner"}
			obj.SetOwnerReferences([]metav1.OwnerReference{owner, owner})
			objects = append(objects, obj)
		}
	}
	return objects
}

func TestDirectPathAnswersAsHTTPDoesForEveryKind(t *testing.T) {
	t.Parallel()
	// The webhook labels the object, repeats its owner and damages its managedFields.
	routes, ca := serveService(t, func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		must(t, json.NewDecoder(r.Body).Decode(&review))
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(`[
			{"op": "add", "path": "/metadata/labels/mutated", "value": "yes"},
			{"op": "copy", "from": "/metadata/ownerReferences/0", "path": "/metadata/ownerReferences/-"},
			{"op": "replace", "path": "/metadata/managedFields/0/operation", "value": "Damaged"}]`)}
		must(t, json.NewEncoder(w).Encode(review))
	})
	play := func(pathOf func(*testCluster) kube.API) map[string][]string {
		c := start(t, Config{APIOnly: true, Routes: routes})
		c.given(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: all}
webhooks:
- name: all.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  objectSelector: {matchExpressions: [{key: step, operator: Exists}]}
  clientConfig: {service: {namespace: default, name: hook}, caBundle: "` + ca + `"}
  rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["*/*"]}]`)
		api, answers := pathOf(c), map[string][]string{}
		for _, obj := range oneOfEachKind(t) {
			kind, latest := reflect.TypeOf(obj).Elem().PkgPath()+"."+reflect.TypeOf(obj).Elem().Name(), obj
			note := func(obj kube.Object, err error) {
				if obj != nil && err == nil {
					latest = obj.DeepCopyObject().(kube.Object)
				}
				answers[kind] = append(answers[kind], transcript(obj, err))
			}
			labelled := func(step string) kube.Object {
				latest.SetLabels(labels.Merge(latest.GetLabels(), labels.Set{"step": step}))
				return latest
			}
			note(api.Create(c.ctx, labelled("create")))
			note(api.Create(c.ctx, obj))
			stale := latest.DeepCopyObject().(kube.Object)
			note(api.Update(c.ctx, labelled("update"), ""))
			note(api.Update(c.ctx, stale, ""))
			note(api.Update(c.ctx, labelled("status"), "status"))
			note(nil, api.Delete(c.ctx, obj, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletionPropagation("Sideways"))}))
			note(nil, api.Delete(c.ctx, obj, metav1.DeleteOptions{}))
			note(api.Get(c.ctx, obj))
		}
		return answers
	}
	direct, overHTTP := play(directPath), play(httpPath)
	if diff := cmp.Diff(overHTTP, direct); diff != "" {
		t.Errorf("(-HTTP +direct):\n%s", diff)
	}
	// These are the kinds that built-in components write.
	for _, kind := range strings.Fields(`apps/v1.ControllerRevision apps/v1.DaemonSet apps/v1.Deployment apps/v1.ReplicaSet apps/v1.StatefulSet
		autoscaling/v2.HorizontalPodAutoscaler batch/v1.CronJob batch/v1.Job certificates/v1.CertificateSigningRequest coordination/v1.Lease
		core/v1.ConfigMap core/v1.Endpoints core/v1.Event core/v1.Namespace core/v1.Node core/v1.PersistentVolume core/v1.PersistentVolumeClaim
		core/v1.Pod core/v1.ReplicationController core/v1.ResourceQuota core/v1.Secret core/v1.Service core/v1.ServiceAccount
		discovery/v1.EndpointSlice networking/v1.IPAddress networking/v1.ServiceCIDR policy/v1.PodDisruptionBudget rbac/v1.ClusterRole
		storage/v1.CSIDriver storage/v1.CSINode storage/v1.StorageClass storage/v1.VolumeAttachment storage/v1.VolumeAttributesClass`) {
		all := strings.Join(direct["k8s.io/api/"+kind], "\n")
		if !strings.Contains(all, `"mutated": "yes"`) || strings.Contains(all, "Damaged") || !strings.Contains(all, "Sideways") {
			t.Errorf("%s was not mutated, kept the damage or took bad delete options:\n%s", kind, all)
		}
	}
}

func TestDirectPathCountsInTheRequestMetrics(t *testing.T) {
	t.Parallel()
	c := start(t, Config{APIOnly: true})
	// No other test of this process deletes a PodTemplate that does not exist.
	wantError(t, c.env.API.Delete(c.ctx, &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "none"}}, metav1.DeleteOptions{}), "not found")
	want := `apiserver_request_total{code="404",component="apiserver",dry_run="",group="",resource="podtemplates",scope="resource",subresource="",verb="DELETE",version="v1"}`
	if !strings.Contains(string(got(c.raw("/metrics"))), want) {
		t.Errorf("/metrics lacks %s", want)
	}
}
