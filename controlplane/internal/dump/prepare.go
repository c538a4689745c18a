package dump

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/kube"
)

// Options say what Prepare makes of a dump.
type Options struct {
	// ForSimulation keeps only what bears on which pods exist and where, and removes what would change that with time alone.
	ForSimulation bool
	// Existing says that the objects go to a cluster that has some already, and so may have their CRDs.
	Existing bool
}

// cluster is the objects that are going to be stored.
type cluster struct {
	objects  []kube.Object
	byKey    map[key]kube.Object
	custom   map[schema.GroupKind]storedKind
	provided sets.Set[key]
	existing bool
	// counts has the objects of each built-in kind that the source has, without stand-ins.
	counts map[string]int
	// leftOut has the objects that must be neither stored nor applied.
	leftOut sets.Set[key]
	// now is the latest time that the objects show.
	now   time.Time
	notes notes
}

// Prepare decodes the objects and completes them. It does not change the dump.
func (d *Dump) Prepare(ctx context.Context, options Options) (*Import, error) {
	c := &cluster{
		byKey: map[key]kube.Object{}, custom: map[schema.GroupKind]storedKind{}, provided: d.provided, existing: options.Existing,
		counts: map[string]int{}, leftOut: sets.New[key](), notes: d.notes.clone(),
	}
	items := d.items
	if options.ForSimulation {
		items = slices.DeleteFunc(slices.Clone(items), func(it item) bool {
			_, builtIn := storedKinds()[it.kind.GroupKind()]
			return !builtIn || !AffectsPods(it.kind.GroupKind())
		})
	}
	all := make([]decoded, len(items))
	err := inParallel(ctx, len(items), func(i int) (err error) {
		if all[i], err = items[i].decode(); err == nil && all[i].object != nil && (options.ForSimulation || slices.Contains([]string{"Pod", "Node"}, items[i].kind.Kind)) {
			// They are a third of these objects, and make each later write slower.
			all[i].object.SetManagedFields(nil)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, each := range all {
		if crd, ok := each.object.(*apiextensionsv1.CustomResourceDefinition); ok {
			c.custom[schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}] = storedKind{Resource: kube.Resource{
				GroupVersionResource: schema.GroupVersionResource{Group: crd.Spec.Group, Resource: crd.Spec.Names.Plural},
				Namespaced:           crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
			}}
		}
	}
	for i, each := range all {
		c.take(items[i].kind, each)
	}
	// Of two copies of an object, byKey has the newer.
	c.objects = slices.DeleteFunc(c.objects, func(obj kube.Object) bool { return c.byKey[keyOf(obj)] != obj })
	for _, obj := range c.objects {
		c.notes.add(loaded, keyOf(obj).kind.Kind, 1)
		if c.now = later(c.now, lastChange(obj)); c.custom[keyOf(obj).kind] == (storedKind{}) {
			c.counts[keyOf(obj).kind.Kind]++
		}
	}
	for _, obj := range c.objects {
		c.complete(obj)
	}
	c.standInForOwners()
	c.standInForStorage()
	c.standInForDependencies()
	c.noteMissingDevices()
	c.adopt()
	if options.ForSimulation {
		c.simplify()
	}
	return c.encode(ctx)
}

func keyOf(obj kube.Object) key {
	return key{obj.GetObjectKind().GroupVersionKind().GroupKind(), obj.GetNamespace(), obj.GetName()}
}

func (c *cluster) stored(kind schema.GroupKind) (storedKind, bool) {
	if stored, builtIn := storedKinds()[kind]; builtIn {
		return stored, true
	}
	stored, defined := c.custom[kind]
	return stored, defined
}

// take adds an object of the source, unless it has to be left out.
func (c *cluster) take(kind schema.GroupVersionKind, d decoded) {
	obj := d.object
	if obj == nil {
		c.notes.add(unserved, kind.GroupVersion().String()+" "+kind.Kind, 1)
		return
	}
	stored, known := c.stored(kind.GroupKind())
	if stored.Namespaced {
		obj.SetNamespace(cmp.Or(obj.GetNamespace(), metav1.NamespaceDefault))
	} else if known {
		obj.SetNamespace("")
	}
	k := keyOf(obj)
	switch old := c.byKey[k]; {
	case transient(k.kind):
		c.notes.add(skipped, kind.Kind, 1)
	case isWebhook(k.kind):
		c.notes.add(switchOff, "webhook configuration", 1)
	case belongsToServer(k):
	case !known && (c.existing || c.provided.Has(key{kind: k.kind})):
		// Its CRD is elsewhere, so it is applied as a manifest.
		return
	case !known:
		c.notes.add(unserved, kind.Kind, 1)
	default:
		if old == nil || version(old) <= version(obj) {
			c.objects, c.byKey[k] = append(c.objects, obj), obj
		}
		for _, field := range d.unknownFields {
			c.notes.add(unknown, field, 0)
		}
		return
	}
	c.leftOut.Insert(k)
}

func version(obj kube.Object) uint64 {
	n, _ := strconv.ParseUint(obj.GetResourceVersion(), 10, 64)
	return n
}

// lastChange returns the latest time that an object shows to have passed.
func lastChange(obj kube.Object) time.Time {
	at := obj.GetCreationTimestamp().Time
	switch obj := obj.(type) {
	case *corev1.Node:
		for _, condition := range obj.Status.Conditions {
			at = later(at, later(condition.LastHeartbeatTime.Time, condition.LastTransitionTime.Time))
		}
	case *corev1.Pod:
		for _, condition := range obj.Status.Conditions {
			at = later(at, condition.LastTransitionTime.Time)
		}
	}
	return at
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// complete sets what an API server gives every object, as a dump may be written by hand or come from an older version.
func (c *cluster) complete(obj kube.Object) {
	obj.SetResourceVersion("")
	if k := keyOf(obj); obj.GetUID() == "" {
		obj.SetUID(types.UID(uuid.NewSHA1(uuid.Nil, fmt.Append(nil, k.kind, "/", k.namespace, "/", k.name)).String()))
	}
	if obj.GetCreationTimestamp().Time.IsZero() {
		obj.SetCreationTimestamp(metav1.NewTime(c.time()))
	}
	if podSpec(obj) != nil {
		obj.SetGeneration(max(obj.GetGeneration(), 1))
	}
	switch obj := obj.(type) {
	case *corev1.Namespace:
		if obj.Status.Phase == "" {
			obj.Status.Phase, obj.Spec.Finalizers = corev1.NamespaceActive, []corev1.FinalizerName{corev1.FinalizerKubernetes}
		}
	case *corev1.Pod:
		obj.Status.Phase = cmp.Or(obj.Status.Phase, corev1.PodPending)
		if class := get[*schedulingv1.PriorityClass](c, "", obj.Spec.PriorityClassName); class != nil && obj.Spec.Priority == nil {
			obj.Spec.Priority, obj.Spec.PreemptionPolicy = &class.Value, class.PreemptionPolicy
		}
		if obj.Status.Phase == corev1.PodRunning && obj.Status.StartTime == nil {
			obj.Status.StartTime = new(obj.CreationTimestamp)
		}
	case *corev1.Secret:
		for key, value := range obj.StringData {
			fill.Key(&obj.Data, key, []byte(value))
		}
		obj.StringData = nil
	case *batchv1.Job:
		if obj.Spec.Selector == nil {
			obj.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{batchv1.ControllerUidLabel: string(obj.UID)}}
			obj.Spec.Template.Labels = labels.Merge(obj.Spec.Template.Labels, obj.Spec.Selector.MatchLabels)
		}
	}
}

// time is when the source was read, as far as its objects tell.
func (c *cluster) time() time.Time {
	if c.now.IsZero() || c.now.Year() > 2200 {
		return time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	return c.now
}

// kindOf returns the kind of a built-in Go type.
func kindOf[T kube.Pointer]() schema.GroupVersionKind {
	return kindsByType()[reflect.TypeFor[T]()]
}

var kindsByType = sync.OnceValue(func() map[reflect.Type]schema.GroupVersionKind {
	byType := map[reflect.Type]schema.GroupVersionKind{}
	for _, stored := range storedKinds() {
		kind := stored.GroupVersion().WithKind(stored.Kind)
		if obj, err := kinds.Scheme().New(kind); err == nil {
			byType[reflect.TypeOf(obj)] = kind
		}
	}
	return byType
})

// get returns an object, or nil.
func get[T kube.Pointer](c *cluster, namespace, name string) T {
	obj, _ := c.byKey[key{kindOf[T]().GroupKind(), namespace, name}].(T)
	return obj
}

// list returns the objects of one kind.
func list[T kube.Pointer](c *cluster) (objects []T) {
	for _, obj := range c.objects {
		if typed, ok := obj.(T); ok {
			objects = append(objects, typed)
		}
	}
	return objects
}

// lacks reports whether neither the source nor a manifest has an object.
func lacks[T kube.Pointer](c *cluster, namespace, name string) bool {
	k := key{kindOf[T]().GroupKind(), namespace, name}
	return name != "" && c.byKey[k] == nil && !c.provided.Has(k) && !belongsToServer(k)
}

// standIn adds an object that is made up, and counts it in the summary.
func standIn[T kube.Pointer](c *cluster, obj T) T {
	c.notes.add(madeUp, kindOf[T]().Kind, 1)
	imported.Annotate(obj, imported.StandInAnnotation, "true")
	return add(c, obj)
}

func add[T kube.Pointer](c *cluster, obj T) T {
	obj.GetObjectKind().SetGroupVersionKind(kindOf[T]())
	kinds.Scheme().Default(obj)
	c.complete(obj)
	c.objects, c.byKey[keyOf(obj)] = append(c.objects, obj), obj
	return obj
}
