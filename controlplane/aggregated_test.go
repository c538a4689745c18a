package controlplane

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func apiService(version schema.GroupVersion, ca string) string {
	return fmt.Sprintf(`---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: %[2]s.%[1]s}, spec: {group: %[1]s, version: %[2]s,
  groupPriorityMinimum: 1, versionPriority: 1, caBundle: "%s", service: {namespace: default, name: hook}}}`, version.Group, version.Version, ca)
}

var (
	thingsVersion = schema.GroupVersion{Group: "example.com", Version: "v1"}
	apiServices   = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
)

// serveThing serves one object of an aggregated API, until it is deleted.
func serveThing(t *testing.T, verbs string, thing metav1.ObjectMeta) (routes map[string]string, ca string, deleted chan struct{}) {
	deleted = make(chan struct{})
	remove := sync.OnceFunc(func() { close(deleted) })
	routes, ca = serveService(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		list := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"}}
		switch query := r.URL.Query(); {
		case path.Base(r.URL.Path) == "v1":
			fmt.Fprintf(w, `{"groupVersion":"example.com/v1","resources":[{"name":"things","kind":"Thing","namespaced":true,"verbs":[%s]}]}`, verbs)
		case r.Method == http.MethodDelete:
			remove()
			fmt.Fprint(w, `{"apiVersion":"v1","kind":"Status","status":"Success"}`)
		case query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusBadRequest)
		case query.Has("watch"):
			<-r.Context().Done()
		default:
			select {
			case <-deleted:
			default:
				list.Items = []metav1.PartialObjectMetadata{{ObjectMeta: thing}}
			}
			must(t, json.NewEncoder(w).Encode(list))
		}
	})
	return routes, ca, deleted
}

func TestADeletedNamespaceTakesItsAggregatedObjects(t *testing.T) {
	t.Parallel()
	routes, ca, deleted := serveThing(t, `"list","delete"`, metav1.ObjectMeta{Namespace: "team", Name: "thing"})
	c := start(t, Config{Routes: routes})
	c.given("{apiVersion: v1, kind: Namespace, metadata: {name: team}}\n" + apiService(thingsVersion, ca))
	must(t, c.CoreV1().Namespaces().Delete(c.ctx, "team", metav1.DeleteOptions{}))
	<-deleted
	must(t, c.Settle(c.ctx))
	if _, err := c.CoreV1().Namespaces().Get(c.ctx, "team", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("got %v, want NotFound", err)
	}
}

func TestAnAggregatedObjectWithoutItsOwnerIsCollected(t *testing.T) {
	t.Parallel()
	routes, ca, deleted := serveThing(t, `"list","watch","delete"`, metav1.ObjectMeta{
		Namespace: "default", Name: "thing", OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "gone", UID: "1"}},
	})
	c := start(t, Config{Routes: routes})
	c.given(apiService(thingsVersion, ca))
	select {
	case <-deleted:
	case <-time.After(time.Minute):
		t.Error("the object was not deleted")
	}
}

func TestADeadAPIServiceHoldsUpANamespace(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	c.given("{apiVersion: v1, kind: Namespace, metadata: {name: team}}\n" + apiService(thingsVersion, ""))
	must(t, c.CoreV1().Namespaces().Delete(c.ctx, "team", metav1.DeleteOptions{}))
	must(t, c.Settle(c.ctx))
	condition := got(c.CoreV1().Namespaces().Get(c.ctx, "team", metav1.GetOptions{})).Status.Conditions[0]
	if condition.Status != corev1.ConditionTrue || condition.Reason != "DiscoveryFailed" || !strings.Contains(condition.Message, "example.com/v1") {
		t.Errorf("got the condition %v", condition)
	}
	must(t, c.dynamic.Resource(apiServices).Delete(c.ctx, "v1.example.com", metav1.DeleteOptions{}))
	must(t, c.Settle(c.ctx))
	if _, err := c.CoreV1().Namespaces().Get(c.ctx, "team", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("got %v, want NotFound", err)
	}
}

func TestAnAutoscalerFollowsAnExternalMetricToZeroAndBack(t *testing.T) {
	t.Parallel()
	var queue atomic.Int64
	routes, ca := serveService(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if strings.HasSuffix(r.URL.Path, "/namespaces/default/queue") {
			fmt.Fprintf(w, `{"items":[{"value":"%d"}]}`, queue.Load())
		} else {
			fmt.Fprint(w, "no discovery document")
		}
	})
	c := start(t, Config{Routes: routes})
	c.given(web + apiService(schema.GroupVersion{Group: "external.metrics.k8s.io", Version: "v1beta1"}, ca))
	if s := got(c.dynamic.Resource(apiServices).Get(c.ctx, "v1beta1.external.metrics.k8s.io", metav1.GetOptions{})); !strings.Contains(fmt.Sprint(s), "Passed") {
		t.Errorf("an APIService whose server answers is not available: %v", s.Object["status"])
	}
	c.given(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {minReplicas: 0, maxReplicas: 10,
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web},
  metrics: [{type: External, external: {metric: {name: queue}, target: {type: AverageValue, averageValue: "10"}}}]}}`)
	for _, length := range []int64{0, 30} {
		queue.Store(length)
		must(t, c.Advance(c.ctx, 6*time.Minute))
		if n := len(c.pods()); n != int(length/10) {
			t.Errorf("got %d pods for a queue of %d", n, length)
		}
	}
}
