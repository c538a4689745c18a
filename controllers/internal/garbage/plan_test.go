package garbage

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/plantest"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// cluster is a catalog of ConfigMaps whose cache may lag behind its server.
type cluster struct {
	kube.Catalog
	*collector
	cache, server map[string]*corev1.ConfigMap
	liveReads     int
}

func configMaps() kube.Resource {
	return kube.Resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("configmaps"), Kind: "ConfigMap", Namespaced: true}
}

func (c *cluster) ResourceFor(kind schema.GroupKind) (kube.Resource, bool) {
	return configMaps(), kind.Kind == "ConfigMap"
}

func (c *cluster) Get(_ schema.GroupResource, namespace, name string) (kube.Object, bool) {
	obj, ok := c.cache[name]
	return obj, ok && obj.Namespace == namespace
}

// List is called only for namespaces.
func (*cluster) List(schema.GroupResource, string) []kube.Object {
	return []kube.Object{plantest.Object[corev1.Namespace]("metadata: {name: ns}"), plantest.Object[corev1.Namespace]("metadata: {name: other}")}
}

// newCluster takes "NAME WORD...": a word is an owner's name, or a finalizer after "!" on an object that is being deleted.
func newCluster(objects ...string) *cluster {
	c := &cluster{cache: map[string]*corev1.ConfigMap{}, server: map[string]*corev1.ConfigMap{}}
	c.collector = &collector{catalog: c, queue: func(item) {}, graph: graph{owners: map[types.UID]*owner{}}}
	c.get = func(_ context.Context, like kube.Object) (kube.Object, error) {
		c.liveReads++
		if obj, ok := c.server[like.GetName()]; ok {
			return obj, nil
		}
		return nil, apierrors.NewNotFound(configMaps().GroupResource(), like.GetName())
	}
	for _, text := range objects {
		words := strings.Fields(text)
		obj := plantest.Object[corev1.ConfigMap]("metadata: {namespace: ns, name: " + words[0] + "}")
		for _, word := range words[1:] {
			if finalizer, ok := strings.CutPrefix(word, "!"); ok {
				obj.DeletionTimestamp, obj.Finalizers = new(plantest.Ago(0)), []string{finalizer}
				continue
			}
			ref := metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: word, UID: types.UID(word), BlockOwnerDeletion: new(true)}
			if word == "uninstalled" {
				ref.Kind = "Widget"
			}
			obj.OwnerReferences = append(obj.OwnerReferences, ref)
		}
		c.cache[obj.Name], c.server[obj.Name] = obj, obj
		c.changed(configMaps(), nil, obj)
	}
	return c
}

func (c *cluster) planFor(t *testing.T, name string) reconcile.Plan {
	t.Helper()
	p, err := c.plan(t.Context(), item{schema.GroupKind{Kind: "ConfigMap"}, "ns", name})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPlan(t *testing.T) {
	const object = " PartialObjectMetadata "
	for _, c := range []struct {
		name, want string
		objects    []string
	}{
		{"keeps what has an owner", "", []string{"a owner", "owner"}},
		{"deletes what has none left", "delete" + object + "a", []string{"a gone"}},
		{"forgets one owner of two", "set-owners" + object + "a", []string{"a gone owner", "owner"}},
		{"keeps what an unknown kind owns", "", []string{"a uninstalled"}},
		{"keeps what an owner is about to orphan", "", []string{"a owner", "owner !orphan"}},
		{"deletes under a waiting owner", "delete" + object + "a", []string{"a owner", "owner !foregroundDeletion"}},
		{"waits for dependents", "", []string{"a !foregroundDeletion", "b a"}},
		{"stops waiting", "set-finalizers" + object + "a", []string{"a !foregroundDeletion"}},
		{"breaks a cycle", "set-owners" + object + "a", []string{"a b", "b a !foregroundDeletion"}},
		{"orphans before it lets go", "set-owners" + object + "b; then; set-finalizers" + object + "a", []string{"a !orphan", "b a"}},
	} {
		t.Run(c.name, func(t *testing.T) { plantest.Expect(t, newCluster(c.objects...).planFor(t, "a"), c.want) })
	}
}

func TestConfirmsAMissingOwnerWithALiveRead(t *testing.T) {
	c := newCluster("a owner", "b owner", "owner")
	delete(c.cache, "owner")
	plantest.Expect(t, c.planFor(t, "a"), "")

	// Another object has taken the name. One read settles that for all dependents.
	c.server["owner"].UID, c.liveReads = "another", 0
	plantest.Expect(t, c.planFor(t, "a"), "delete PartialObjectMetadata a")
	p := c.planFor(t, "b")
	plantest.Equal(t, c.liveReads, 1)
	if p.Steps[0].Writes[0].Options.Preconditions.ResourceVersion == nil {
		t.Error("the deletion would also hit a version that has a new owner")
	}
}

func TestOwnerInAnotherNamespaceKeepsNothing(t *testing.T) {
	c := newCluster("a owner", "owner")
	c.cache["owner"].Namespace = "other"
	delete(c.server, "owner")
	plantest.Expect(t, c.planFor(t, "a"), "delete PartialObjectMetadata a; event Warning OwnerRefInvalidNamespace: "+
		`ownerRef [v1/ConfigMap, namespace: ns, name: owner, uid: owner] does not exist in namespace "ns"`)
}
