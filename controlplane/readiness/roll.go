package readiness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// deletionLimit is how long the deletion of a pod or a claim is retried. Cancelling the roll does not interrupt it, so
// a pod and its claims are deleted together.
const deletionLimit = 2 * time.Minute

// RollOptions tune a roll.
type RollOptions struct {
	// Grace is as in Options.
	Grace time.Duration
	// RecreateClaims deletes each pod's claims, and so their data, along with the pod. It affects only claims from the
	// set's volumeClaimTemplates.
	RecreateClaims bool
	// Progress, if set, is called after each action of the roll.
	Progress func(Finding)
}

// Roll restarts a StatefulSet's pods one at a time, highest ordinal first, and waits for the whole set to be Ready
// before each. It creates any claim that a pod lacks. Any other blocker stops it with the errors of Wait, and the
// remaining pods are left untouched.
func (c *Client) Roll(ctx context.Context, ref Ref, options RollOptions) error {
	s, err := c.resolve(ctx, ref)
	if err != nil {
		return err
	}
	if s.resource.GroupResource() != statefulSets.GroupResource() {
		return fmt.Errorf("cannot roll %s: only StatefulSets can be rolled; try kubectl rollout restart", s.Ref)
	}
	r := &roll{Client: c, subject: s, options: options, created: map[string]bool{}}
	if err := r.awaitReplacingLost(ctx, "", ""); err != nil {
		return err
	}
	first, end := ordinals(r.set)
	for ordinal := end - 1; ordinal >= first; ordinal-- {
		name := fmt.Sprintf("%s-%d", s.Name, ordinal)
		old, err := r.restart(ctx, name)
		if err != nil {
			return err
		}
		if err := r.awaitReplacingLost(ctx, name, old); err != nil {
			return err
		}
		r.report("Pod", name, fmt.Sprintf("is Ready (%d of %d)", end-ordinal, end-first))
	}
	return nil
}

type roll struct {
	*Client
	subject subject
	options RollOptions
	set     *appsv1.StatefulSet
	// created holds the claims that the roll has created, but that the watch does not show yet.
	created map[string]bool
}

func (r *roll) report(kind, name, message string) {
	if r.options.Progress != nil {
		r.options.Progress(Finding{Object: Ref{Kind: kind, Namespace: r.subject.Namespace, Name: name}, Message: message})
	}
}

// awaitReplacingLost is like await, but with RecreateClaims it replaces each Lost claim once instead of failing.
func (r *roll) awaitReplacingLost(ctx context.Context, name string, old types.UID) error {
	for replaced := map[string]bool{}; ; {
		err := r.await(ctx, name, old)
		stop, ok := errors.AsType[*BlockedError](err)
		if !ok || stop.Cause() != LostClaim {
			return err
		}
		pod := r.recreatesWith(stop.Diagnosis.Root().Object.Name)
		if pod == "" || replaced[pod] {
			return err
		}
		replaced[pod] = true
		if _, err := r.restart(ctx, pod); err != nil {
			return err
		}
	}
}

// recreatesWith returns the pod along with which the roll deletes this claim, or "" if the roll keeps the claim.
func (r *roll) recreatesWith(claim string) string {
	if !r.options.RecreateClaims || r.set == nil {
		return ""
	}
	if ordinal, own := claimOrdinal(r.set, claim); own {
		return fmt.Sprintf("%s-%d", r.set.Name, ordinal)
	}
	return ""
}

// checkLostClaims reports a Lost claim that would keep a running pod's replacement from starting.
func (r *roll) checkLostClaims(v *view, pod *corev1.Pod) Diagnosis {
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		if volume.PersistentVolumeClaim == nil || r.recreatesWith(volume.PersistentVolumeClaim.ClaimName) != "" {
			continue
		}
		if d := v.ifReadable(refOf(pod), func() Diagnosis { return v.claimOf(pod, volume) }); d.Root().Cause == LostClaim {
			return progressing(refOf(pod), "would not start again").because(d)
		}
	}
	return Diagnosis{State: Ready}
}

// await waits until the set is Ready. If name is set, that pod must also have been replaced by a Ready one whose UID is
// not old.
func (r *roll) await(ctx context.Context, name string, old types.UID) error {
	return r.until(ctx, Options{Grace: r.options.Grace}, func(v *view) (Diagnosis, error) {
		d, err := r.subject.diagnose(v)
		set := get[*appsv1.StatefulSet](v, statefulSets, r.subject.Namespace, r.subject.Name)
		if err != nil || set == nil || set.DeletionTimestamp != nil {
			return d, err
		}
		r.set = set
		replaced := name == "" || v.statefulSetOf(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace: set.Namespace, Name: name, OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, set.GroupVersionKind())},
		}}) == nil
		var own []*corev1.Pod
		if err := v.attempt(func() { own = owned[*corev1.Pod](v, query{resource: pods}, set, set.Spec.Selector) }); err != nil {
			// Without the pods, the roll could not tell when one has been replaced.
			return Diagnosis{}, err
		}
		for _, pod := range own {
			replaced = replaced || (pod.Name == name && pod.UID != old && v.pod(pod).State == Ready)
			if d.State == Ready {
				d = worse(d, r.checkLostClaims(v, pod))
			}
			if pod.Status.Phase == corev1.PodPending && pod.DeletionTimestamp == nil && v.statefulSetOf(pod) != nil {
				if failure, err := r.createMissingClaims(v, pod); err != nil || failure.State == Blocked {
					return progressing(refOf(pod), "cannot start").because(failure), err
				}
			}
		}
		if d.State == Ready && !replaced {
			return progressing(r.subject.Ref, "has not yet replaced pod %s", name), nil
		}
		return d, nil
	})
}

// createMissingClaims creates a Pending pod's missing claims, without waiting for the StatefulSet controller.
func (r *roll) createMissingClaims(v *view, pod *corev1.Pod) (Diagnosis, error) {
	for _, template := range r.set.Spec.VolumeClaimTemplates {
		name := template.Name + "-" + pod.Name
		if v.claimNamed(pod.Namespace, name) != nil {
			delete(r.created, name)
			continue
		} else if r.created[name] || v.failure != nil {
			continue
		}
		claim := &corev1.PersistentVolumeClaim{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}, Spec: template.Spec,
			ObjectMeta: metav1.ObjectMeta{
				Namespace: pod.Namespace, Name: name, Labels: labels.Merge(template.Labels, r.set.Spec.Selector.MatchLabels), Annotations: template.Annotations,
			},
		}
		body, err := runtime.DefaultUnstructuredConverter.ToUnstructured(claim)
		if err == nil {
			_, err = r.dynamic.Resource(claims).Namespace(pod.Namespace).Create(v.ctx, &unstructured.Unstructured{Object: body}, metav1.CreateOptions{})
		}
		switch {
		case err == nil:
			r.created[name] = true
			r.report(claim.Kind, name, "was missing, and has been created")
		case apierrors.IsAlreadyExists(err):
		case overQuota.MatchString(err.Error()):
			return v.createFailure(claim, err.Error()), nil
		default:
			return Diagnosis{State: Ready}, fmt.Errorf("creating claim %s: %w", name, err)
		}
	}
	return Diagnosis{State: Ready}, nil
}

// restart deletes a pod and returns its UID. With RecreateClaims it deletes the claims first, while the pod still
// protects them. Otherwise the replacement pod could start on the old claims.
func (r *roll) restart(ctx context.Context, name string) (types.UID, error) {
	pod, err := r.fetch(ctx, pods, name)
	if err != nil || pod == nil {
		return "", err
	}
	if !metav1.IsControlledBy(pod, r.set) {
		return "", fmt.Errorf("pod %s is not %s's", name, r.subject.Ref)
	}
	var toDelete []*unstructured.Unstructured
	for _, template := range r.set.Spec.VolumeClaimTemplates {
		if !r.options.RecreateClaims {
			break
		}
		if claim, err := r.fetch(ctx, claims, template.Name+"-"+name); err != nil {
			return "", err
		} else if claim != nil {
			toDelete = append(toDelete, claim)
		}
	}
	toDelete = append(toDelete, pod)
	// A dry run comes first, so that no claim is lost for a pod that may not be deleted.
	for _, obj := range toDelete {
		if err := r.remove(ctx, retryLimit, obj, metav1.DryRunAll); err != nil {
			return "", err
		}
	}
	for i, obj := range toDelete {
		if err := r.remove(context.WithoutCancel(ctx), deletionLimit, obj); err != nil && i > 0 {
			return "", fmt.Errorf("%w: claim %s stays Terminating until pod %s is deleted, as another roll will do", err, toDelete[0].GetName(), name)
		} else if err != nil {
			return "", err
		}
		r.report(obj.GetKind(), obj.GetName(), "deleted")
	}
	return pod.GetUID(), nil
}

// fetch returns nil for an object that does not exist.
func (r *roll) fetch(ctx context.Context, resource schema.GroupVersionResource, name string) (obj *unstructured.Unstructured, err error) {
	err = retry(ctx, retryLimit, true, func(ctx context.Context) (err error) {
		obj, err = r.dynamic.Resource(resource).Namespace(r.subject.Namespace).Get(ctx, name, metav1.GetOptions{})
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, cmp.Or(timedOut(ctx), fmt.Errorf("reading %s/%s: %w", resource.Resource, name, err))
	}
	return obj, nil
}

// remove deletes a pod or a claim with a UID precondition, so that a retry after a lost response cannot delete its
// replacement.
func (r *roll) remove(ctx context.Context, limit time.Duration, obj *unstructured.Unstructured, dryRun ...string) error {
	resource := claims
	if obj.GetKind() == "Pod" {
		resource = pods
	}
	client := r.dynamic.Resource(resource).Namespace(obj.GetNamespace())
	err := retry(ctx, limit, true, func(ctx context.Context) error {
		err := client.Delete(ctx, obj.GetName(), metav1.DeleteOptions{DryRun: dryRun, Preconditions: &metav1.Preconditions{UID: new(obj.GetUID())}})
		if !apierrors.IsConflict(err) {
			return err
		}
		if now, err := client.Get(ctx, obj.GetName(), metav1.GetOptions{}); err != nil || now.GetUID() != obj.GetUID() {
			return err
		}
		// The object still exists, so the conflict was with another write. Return a plain error, which retry treats as
		// transient.
		return errors.New(err.Error())
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return cmp.Or(timedOut(ctx), fmt.Errorf("deleting %s: %w", refOf(obj), err))
	}
	return nil
}

// timedOut is nil until ctx ends.
func timedOut(ctx context.Context) error {
	if ctx.Err() == nil {
		return nil
	}
	return &TimeoutError{Err: context.Cause(ctx)}
}
