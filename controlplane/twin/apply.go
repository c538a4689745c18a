package twin

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/minicp-dev/minicp/controlplane/internal/dump"
	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/applyorder"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/prose"
)

// Apply applies manifests, such as a rendered chart, and lets their rollouts run. Objects without a namespace go in the given one.
func (t *Twin) Apply(ctx context.Context, objects []*unstructured.Unstructured, namespace string) (*Result, error) {
	return t.ask(ctx, mode{jobsFinish: true}, func(s *simulation, r *Result) error {
		applied, err := t.apply(ctx, s, objects, namespace, false)
		if err := cmp.Or(err, s.stabilize(ctx)); err != nil {
			return err
		}
		if err := t.checkConfig(ctx, s, objects, namespace, &applied); err != nil {
			return err
		}
		if r.Impact, err = s.impact(ctx, true); err != nil {
			return err
		}
		after, rollouts := s.summarize(), 0
		for _, ref := range after.refs() {
			was, is := s.before.of(ref), after.of(ref)
			if is.object == nil || was.object != nil && equality.Semantic.DeepEqual(podstate.TemplateOf(was.object), podstate.TemplateOf(is.object)) {
				continue
			}
			rollouts++
			d, err := s.readiness.Explain(ctx, ref)
			if err != nil {
				return err
			}
			if d.State != readiness.Ready && d.Root().Cause != readiness.Paused && !slices.ContainsFunc(r.Harmed, func(h Harm) bool { return h.Workload == ref }) {
				harm, err := s.harm(ctx, was, is, true)
				if err != nil {
					return err
				}
				r.Harmed = append(r.Harmed, harm)
			}
		}
		r.Blocked, r.Notes = append(applied.refused, applied.waiting...), applied.notes
		subject := "Applying " + prose.Count(len(objects), "object")
		whenSafe := fmt.Sprintf("is safe, with %s completed", prose.Count(rollouts, "rollout"))
		if rollouts == 0 {
			whenSafe = "is safe, and starts no rollout"
		}
		if r.conclude(subject, whenSafe); applied.refused != nil {
			r.Verdict, r.Summary = Blocked, fmt.Sprintf("%s is blocked: the cluster refuses %d of them", subject, len(applied.refused))
		} else if applied.waiting != nil {
			r.Verdict, r.Summary = Blocked, fmt.Sprintf("%s is blocked: %s would wait for a Secret or a ConfigMap", subject, prose.Count(len(applied.waiting), "workload"))
		}
		return nil
	})
}

type applyResult struct {
	refused []Refusal
	// waiting has the workloads whose pods lack a Secret or a ConfigMap.
	waiting []Refusal
	notes   []string
}

// apply writes the objects that bear on pods, in one batch. If recreate is set, a pod or a Job replaces one of its name.
func (t *Twin) apply(ctx context.Context, s *simulation, objects []*unstructured.Unstructured, namespace string, recreate bool) (result applyResult, _ error) {
	source, err := t.importForSimulation(ctx)
	if err != nil {
		return result, err
	}
	client, err := dynamic.NewForConfig(s.env.Config)
	if err != nil {
		return result, err
	}
	custom := sets.New[string]()
	objects = slices.SortedStableFunc(slices.Values(objects), func(a, b *unstructured.Unstructured) int {
		return cmp.Compare(applyorder.Of(a.GetKind()), applyorder.Of(b.GetKind()))
	})
	err = s.cluster.Batch(ctx, func() error {
		for _, obj := range objects {
			kind, hook := obj.GroupVersionKind(), obj.GetAnnotations()["helm.sh/hook"]
			resource, stored := s.env.Catalog.ResourceFor(kind.GroupKind())
			switch {
			case !stored && (scheme.Scheme.IsGroupRegistered(kind.Group) || !strings.Contains(kind.Group, ".")):
				return fmt.Errorf("%s %s: Kubernetes has no such kind in %s", kind.Kind, obj.GetName(), obj.GetAPIVersion())
			case !stored:
				custom.Insert(kind.Kind)
				continue
			case !dump.AffectsPods(kind.GroupKind()), hook != "" && !strings.Contains(hook, "install") && !strings.Contains(hook, "upgrade"):
				continue
			}
			obj = withoutServerFields(obj)
			if obj.SetNamespace(cmp.Or(obj.GetNamespace(), namespace, metav1.NamespaceDefault)); !resource.Namespaced {
				obj.SetNamespace("")
			}
			var err error
			for _, needed := range s.prerequisites(obj, source.Has("ServiceAccount")) {
				s.env.Turns.Write(ctx, func() { _, _ = s.env.API.Create(ctx, needed) })
			}
			target := client.Resource(kind.GroupVersion().WithResource(resource.Resource)).Namespace(obj.GetNamespace())
			if (recreate || hook != "") && (kind.Kind == "Job" || kind.Kind == "Pod") && obj.GetName() != "" {
				s.env.Turns.Write(ctx, func() {
					_ = target.Delete(ctx, obj.GetName(), metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), PropagationPolicy: new(metav1.DeletePropagationBackground)})
				})
			}
			s.env.Turns.Write(ctx, func() { err = put(ctx, target, obj) })
			ref := readiness.Ref{Kind: kind.Kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}
			if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) && refusedUpdate.MatchString(err.Error()) {
				result.refused = append(result.refused, Refusal{Object: ref, Message: err.Error()})
			} else if err != nil {
				return fmt.Errorf("%s: %w", ref, err)
			}
		}
		return nil
	})
	if len(custom) > 0 {
		result.notes = append(result.notes, "No operator runs, so these kinds were left out: "+prose.Some(sets.List(custom), 8)+".")
	}
	return result, cmp.Or(err, s.cluster.Settle(ctx))
}

// refusedUpdate matches the errors of an object that is valid, but not for this cluster.
var refusedUpdate = regexp.MustCompile(`denied|immutable|Forbidden: (pod )?updates`)

// withoutServerFields drops what would tie a saved object to the cluster that it came from.
func withoutServerFields(obj *unstructured.Unstructured) *unstructured.Unstructured {
	obj = obj.DeepCopy()
	if uid, _, _ := unstructured.NestedString(obj.Object, "spec", "selector", "matchLabels", batchv1.ControllerUidLabel); obj.GetKind() == "Job" && uid != "" {
		unstructured.RemoveNestedField(obj.Object, "spec", "selector")
		for _, label := range []string{batchv1.ControllerUidLabel, "controller-uid", batchv1.JobNameLabel, "job-name"} {
			unstructured.RemoveNestedField(obj.Object, "spec", "template", "metadata", "labels", label)
		}
	}
	for _, field := range []string{"uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "generation", "managedFields", "ownerReferences"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", field)
	}
	if obj.GetKind() != "Node" {
		delete(obj.Object, "status")
	}
	return obj
}

// prerequisites returns an object's namespace if that is missing, and its pods' account if the source shows none.
func (s *simulation) prerequisites(obj *unstructured.Unstructured, hasAccounts bool) (needed []kube.Object) {
	namespace := obj.GetNamespace()
	if namespace != "" && get[*corev1.Namespace](s, corev1.Resource("namespaces"), "", namespace) == nil {
		needed = append(needed, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
	}
	inTemplate, _, _ := unstructured.NestedString(obj.Object, "spec", "template", "spec", "serviceAccountName")
	inPod, _, _ := unstructured.NestedString(obj.Object, "spec", "serviceAccountName")
	if account := cmp.Or(inTemplate, inPod); account != "" && !hasAccounts {
		needed = append(needed, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: account}})
	}
	return needed
}

// put creates or changes an object. What was applied last is unknown, so a workload's or a policy's spec is replaced
// whole: a field that the manifest no longer has must go. Any other object is merged.
func put(ctx context.Context, target dynamic.ResourceInterface, obj *unstructured.Unstructured) error {
	const strict = metav1.FieldValidationStrict
	_, err := target.Create(ctx, obj, metav1.CreateOptions{FieldValidation: strict})
	if err == nil || obj.GetName() == "" {
		return err
	}
	// Admission may have refused the create before the name was found to be taken.
	live, absent := target.Get(ctx, obj.GetName(), metav1.GetOptions{})
	if absent != nil {
		return err
	}
	if !slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "CronJob", "PodDisruptionBudget", "ResourceQuota", "LimitRange"}, obj.GetKind()) {
		patch, err := obj.MarshalJSON()
		if err == nil {
			_, err = target.Patch(ctx, obj.GetName(), types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldValidation: strict})
		}
		return err
	}
	for _, kept := range [][]string{{"spec", "replicas"}, {"spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"}} {
		own, _, _ := unstructured.NestedFieldNoCopy(obj.Object, kept...)
		if value, has, _ := unstructured.NestedFieldNoCopy(live.Object, kept...); has && own == nil {
			// This fails only for a manifest that the server then rejects.
			_ = unstructured.SetNestedField(obj.Object, value, kept...)
		}
	}
	live.Object["spec"] = obj.Object["spec"]
	_, err = target.Update(ctx, live, metav1.UpdateOptions{FieldValidation: strict})
	return err
}
