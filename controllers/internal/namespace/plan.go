package namespace

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/controllers/internal/anykind"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// content is a namespace's objects of one resource.
type content struct {
	resource kube.Resource
	objects  []kube.Object
}

// state is the known remaining content of a namespace.
type state struct {
	contents     []content
	undiscovered []schema.GroupVersion
	failure      error
}

func (s *state) add(resource kube.Resource, objects []kube.Object) {
	if len(objects) > 0 {
		s.contents = append(s.contents, content{resource, objects})
	}
}

func (s *state) incomplete() bool { return len(s.undiscovered) > 0 || s.failure != nil }

// plan takes the next step for a terminating namespace. ns is nil if the namespace is already gone.
func plan(now time.Time, ns *corev1.Namespace, s state, confirm reconcile.Write) (p reconcile.Plan) {
	if ns != nil && !slices.Contains(ns.Spec.Finalizers, corev1.FinalizerKubernetes) {
		return p
	}
	// Delete pods first, so that none keeps running without its network policies.
	if i := slices.IndexFunc(s.contents, func(c content) bool { return c.resource.GroupResource() == corev1.Resource("pods") }); i >= 0 {
		s.contents = s.contents[i : i+1]
	}
	var deletions []reconcile.Write
	for _, c := range s.contents {
		for _, obj := range c.objects {
			if obj.GetDeletionTimestamp() == nil {
				write := reconcile.Delete(anykind.Stub(c.resource, obj))
				write.Isolated = true
				deletions = append(deletions, write)
			}
		}
	}

	switch {
	case len(deletions) > 0:
		p.Add(confirm)
		p.Then(deletions...)
		p.Requeue()
		p.OnFailure = func(err error) (p reconcile.Plan) {
			if ns != nil && !kube.IsStale(err) {
				s.failure = err
				p.Add(updateConditions(now, ns, s)...)
			}
			return p
		}
	case ns == nil:
	case len(s.contents) > 0 || s.incomplete() || len(ns.Status.Conditions) > 0 || len(ns.Spec.Finalizers) > 1 || len(ns.Finalizers) > 0:
		// The namespace may outlive this reconcile, so keep its conditions accurate.
		if p.Add(updateConditions(now, ns, s)...); p.HasWrites() || len(s.contents) > 0 || s.incomplete() {
			break
		}
		fallthrough
	default:
		next := *ns
		next.Spec.Finalizers = slices.DeleteFunc(slices.Clone(ns.Spec.Finalizers), func(f corev1.FinalizerName) bool { return f == corev1.FinalizerKubernetes })
		p.Add(reconcile.Write{Verb: reconcile.VerbUpdate, Object: &next, Subresource: "finalize"})
	}
	return p
}

// updateConditions writes the conditions that say what blocks the namespace's deletion.
func updateConditions(now time.Time, ns *corev1.Namespace, s state) []reconcile.Write {
	var resources, finalizers []string
	held := map[string]int{}
	for _, c := range s.contents {
		resources = append(resources, fmt.Sprintf("%s.%s has %d resource instances", c.resource.Resource, c.resource.Group, len(c.objects)))
		for _, obj := range c.objects {
			for _, finalizer := range obj.GetFinalizers() {
				held[finalizer]++
			}
		}
	}
	for finalizer, n := range held {
		finalizers = append(finalizers, fmt.Sprintf("%s in %d resource instances", finalizer, n))
	}
	slices.Sort(resources)
	slices.Sort(finalizers)

	next := ns.DeepCopy()
	set := func(kind corev1.NamespaceConditionType, status corev1.ConditionStatus, reason, message string) {
		c := corev1.NamespaceCondition{Type: kind, Status: status, Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(now)}
		i := slices.IndexFunc(next.Status.Conditions, func(old corev1.NamespaceCondition) bool { return old.Type == kind })
		if i < 0 {
			next.Status.Conditions = append(next.Status.Conditions, c)
			return
		}
		if old := next.Status.Conditions[i]; old.Status == status {
			if kind == corev1.NamespaceDeletionContentFailure {
				// Keep the first message. Which delete fails first is random, and each status update would requeue the
				// namespace.
				return
			}
			c.LastTransitionTime = old.LastTransitionTime
		}
		next.Status.Conditions[i] = c
	}
	var stale []string
	for _, version := range s.undiscovered {
		stale = append(stale, fmt.Sprintf("%s: stale GroupVersion discovery: %[1]s", version))
	}
	if slices.Sort(stale); len(stale) > 0 {
		set(corev1.NamespaceDeletionDiscoveryFailure, corev1.ConditionTrue, "DiscoveryFailed",
			fmt.Sprintf("Discovery failed for some groups, %d failing: unable to retrieve the complete list of server APIs: %s", len(stale), strings.Join(stale, ", ")))
	} else {
		set(corev1.NamespaceDeletionDiscoveryFailure, corev1.ConditionFalse, "ResourcesDiscovered", "All resources successfully discovered")
	}
	set(corev1.NamespaceDeletionGVParsingFailure, corev1.ConditionFalse, "ParsedGroupVersions", "All legacy kube types successfully parsed")
	if s.failure != nil {
		set(corev1.NamespaceDeletionContentFailure, corev1.ConditionTrue, "ContentDeletionFailed", "Failed to delete all resource types, 1 remaining: "+s.failure.Error())
	} else {
		set(corev1.NamespaceDeletionContentFailure, corev1.ConditionFalse, "ContentDeleted", "All content successfully deleted, may be waiting on finalization")
	}
	if len(resources) > 0 {
		set(corev1.NamespaceContentRemaining, corev1.ConditionTrue, "SomeResourcesRemain", "Some resources are remaining: "+strings.Join(resources, ", "))
	} else {
		set(corev1.NamespaceContentRemaining, corev1.ConditionFalse, "ContentRemoved", "All content successfully removed")
	}
	if len(finalizers) > 0 {
		set(corev1.NamespaceFinalizersRemaining, corev1.ConditionTrue, "SomeFinalizersRemain", "Some content in the namespace has finalizers remaining: "+strings.Join(finalizers, ", "))
	} else {
		set(corev1.NamespaceFinalizersRemaining, corev1.ConditionFalse, "ContentHasNoFinalizers", "All content-preserving finalizers finished")
	}
	if equality.Semantic.DeepEqual(next.Status, ns.Status) {
		return nil
	}
	return []reconcile.Write{reconcile.UpdateStatus(next)}
}
