// Package devicedriver stands in for the DRA drivers of simulated nodes. It publishes the devices that a node's
// annotation describes, and a class for each driver.
package devicedriver

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/nodedevices"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// sourceAnnotation marks what this controller has published. On a slice it is a hash of the node's description, so a
// user's edit of the slice, such as a taint, stays until that description changes.
const sourceAnnotation = "minicp.dev/published-from"

// New returns the controller.
func New(env component.Env) component.Runnable {
	nodes := informer.CacheOf[*corev1.Node](env.Informers.Core().V1().Nodes())
	published := informer.CacheOf[*resourcev1.ResourceSlice](env.Informers.Resource().V1().ResourceSlices())
	classes := informer.CacheOf[*resourcev1.DeviceClass](env.Informers.Resource().V1().DeviceClasses())
	slicesOn := published.Index("simulated-node", nodeOf)
	r := reconcile.NewRunner(env, reconcile.Options{Workers: 4}, func(_ time.Time, name string) reconcile.Plan {
		return plan(nodes.Get("", name), slicesOn(name), classes)
	})
	nodes.OnChange(func(old, current *corev1.Node) {
		if description(old) != description(current) {
			r.Add(informer.Latest(old, current).Name)
		}
	})
	reconcile.Watches(r, published, nodeOf)
	return r
}

func nodeOf(slice *resourcev1.ResourceSlice) []string {
	if slice.Spec.NodeName == nil || !metav1.HasAnnotation(slice.ObjectMeta, sourceAnnotation) {
		return nil
	}
	return []string{*slice.Spec.NodeName}
}

func description(node *corev1.Node) string {
	if node == nil {
		return ""
	}
	return node.Annotations[nodedevices.Annotation]
}

func plan(node *corev1.Node, published []*resourcev1.ResourceSlice, classes informer.Cache[*resourcev1.DeviceClass]) (p reconcile.Plan) {
	var wanted []*resourcev1.ResourceSlice
	if description(node) != "" {
		groups, err := nodedevices.Of(node)
		if err = cmp.Or(err, nodedevices.CheckFeatures(groups)); err != nil {
			p.Record(recorder.Warning(node, "InvalidDevices", "Cannot publish the annotation %s: %v", nodedevices.Annotation, err))
			return p
		}
		wanted = slicesOf(node, groups)
		// Classes come with a new description, so one that the user deletes stays deleted.
		if len(wanted) > 0 && !slices.ContainsFunc(published, sameSource(wanted[0])) {
			planClasses(&p, groups, classes)
		}
	}
	p.Then(updateSlices(wanted, published)...)
	return p
}

func slicesOf(node *corev1.Node, groups []nodedevices.Group) (all []*resourcev1.ResourceSlice) {
	source := fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(string(node.UID)+description(node))))
	count := map[string]int{}
	for _, spec := range nodedevices.Slices(node.Name, groups) {
		all = append(all, &resourcev1.ResourceSlice{Spec: spec, ObjectMeta: metav1.ObjectMeta{
			// The allocator takes a pool's slices in order of name.
			Name: fmt.Sprintf("%s-%s-%02d", node.Name, spec.Driver, count[spec.Driver]), Annotations: map[string]string{sourceAnnotation: source},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}},
		}})
		count[spec.Driver]++
	}
	return all
}

func sameSource(a *resourcev1.ResourceSlice) func(*resourcev1.ResourceSlice) bool {
	return func(b *resourcev1.ResourceSlice) bool {
		return a.Annotations[sourceAnnotation] == b.Annotations[sourceAnnotation]
	}
}

// updateSlices gives the slices of a new description a new generation, so that the scheduler never mixes them with the old ones.
func updateSlices(wanted, published []*resourcev1.ResourceSlice) (writes []reconcile.Write) {
	generation := int64(1)
	for _, slice := range published {
		if len(wanted) > 0 && sameSource(wanted[0])(slice) {
			generation = slice.Spec.Pool.Generation
			break
		}
		generation = max(generation, slice.Spec.Pool.Generation+1)
	}
	for _, slice := range wanted {
		slice.Spec.Pool.Generation = generation
		at := slices.IndexFunc(published, func(other *resourcev1.ResourceSlice) bool { return other.Name == slice.Name })
		if at < 0 {
			writes = append(writes, reconcile.Create(slice))
			continue
		}
		if !sameSource(slice)(published[at]) {
			slice.ResourceVersion = published[at].ResourceVersion
			writes = append(writes, reconcile.Update(slice))
		}
		published = slices.Delete(published, at, at+1)
	}
	for _, slice := range published {
		writes = append(writes, reconcile.Delete(slice))
	}
	return writes
}

// planClasses leaves a class of the user's alone.
func planClasses(p *reconcile.Plan, groups []nodedevices.Group, classes informer.Cache[*resourcev1.DeviceClass]) {
	wanted := map[string]*resourcev1.DeviceClass{}
	for _, group := range groups {
		if !group.NoClass && (wanted[group.Driver] == nil || group.ExtendedResourceName != "") {
			wanted[group.Driver] = group.Class()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		class, extended := classes.Get("", name), wanted[name].Spec.ExtendedResourceName
		if class == nil {
			wanted[name].Annotations = map[string]string{sourceAnnotation: "nodes"}
			p.Add(reconcile.Create(wanted[name]))
		} else if metav1.HasAnnotation(class.ObjectMeta, sourceAnnotation) && extended != nil && !ptr.Equal(extended, class.Spec.ExtendedResourceName) {
			next := *class
			next.Spec.ExtendedResourceName = extended
			p.Add(reconcile.Update(&next))
		}
	}
}
