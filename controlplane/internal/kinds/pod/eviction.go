package pod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	storageerrors "k8s.io/apiserver/pkg/storage/errors"
	"k8s.io/apiserver/pkg/util/dryrun"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// maxDisrupted bounds the evictions that the disruption controller has yet to see.
const maxDisrupted = 2000

var budgetsResource = policyv1.Resource("poddisruptionbudgets")

// evictor serves pods/eviction.
type evictor struct {
	host    *registry.Host
	pods    *registry.Store[*corev1.Pod]
	budgets *registry.Store[*policyv1.PodDisruptionBudget]
}

func newEvictor(host *registry.Host, pods *registry.Store[*corev1.Pod]) *evictor {
	return &evictor{host, pods, registry.StoreOf[*policyv1.PodDisruptionBudget](host, budgetsResource)}
}

func (e *evictor) New() runtime.Object { return &policyv1.Eviction{} }

func (e *evictor) Destroy() {}

func (e *evictor) GroupVersionKind(schema.GroupVersion) schema.GroupVersionKind {
	return policyv1.SchemeGroupVersion.WithKind("Eviction")
}

func (e *evictor) Create(ctx context.Context, name string, obj runtime.Object, admit rest.ValidateObjectFunc,
	create *metav1.CreateOptions,
) (runtime.Object, error) {
	eviction := obj.(*policyv1.Eviction)
	if eviction.Name != name {
		return nil, apierrors.NewBadRequest("name in URL does not match name in Eviction object")
	}
	options := cmp.Or(eviction.DeleteOptions.DeepCopy(), &metav1.DeleteOptions{})
	if create != nil && len(create.DryRun) > 0 {
		if len(options.DryRun) > 0 && !slices.Equal(options.DryRun, create.DryRun) {
			return nil, fmt.Errorf("Non-matching dry-run options in request and content: %v and %v", create.DryRun, options.DryRun)
		}
		options.DryRun = create.DryRun
	}
	if unsafe := options.IgnoreStoreReadErrorWithClusterBreakingPotential; ptr.Deref(unsafe, false) {
		return nil, apierrors.NewInvalid(e.GroupVersionKind(schema.GroupVersion{}).GroupKind(), name, field.ErrorList{
			field.Invalid(field.NewPath("deleteOptions", "ignoreStoreReadErrorWithClusterBreakingPotential"), unsafe, "cannot be set for an eviction"),
		})
	}
	if errs := metavalidation.ValidateDeleteOptions(options); len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "DeleteOptions"}, "", errs)
	}
	if admit != nil {
		if err := admit(ctx, eviction); err != nil {
			return nil, err
		}
	}
	for {
		err := e.evict(ctx, name, options.DeepCopy())
		if err == nil {
			return &metav1.Status{Status: metav1.StatusSuccess}, nil
		}
		if !errors.Is(err, errPodChanged) {
			return nil, err
		}
	}
}

// errPodChanged means that the pod changed after it was checked against its budget.
var errPodChanged = errors.New("the pod changed during its eviction")

func (e *evictor) evict(ctx context.Context, name string, options *metav1.DeleteOptions) error {
	obj, err := e.pods.Get(ctx, name, &metav1.GetOptions{})
	if err != nil {
		return err
	}
	pod, dryRun := obj.(*corev1.Pod), dryrun.IsDryRun(options.DryRun)
	if given := options.Preconditions; given != nil {
		if err := (&storage.Preconditions{UID: given.UID, ResourceVersion: given.ResourceVersion}).Check(name, pod); err != nil {
			return apierrors.NewConflict(podsResource, name, err)
		}
	}
	if err := e.checkBudget(ctx, pod, dryRun); err != nil {
		return err
	}
	if !dryRun {
		if err := e.markDisrupted(ctx, pod); err != nil {
			return err
		}
	}
	options.Preconditions = metav1.NewUIDPreconditions(string(pod.UID))
	_, _, err = pods{e.pods}.Delete(ctx, name, rest.ValidateAllObjectFunc, options)
	return err
}

// protected tells whether PodDisruptionBudgets apply to the pod.
func protected(pod *corev1.Pod) bool {
	return !podstate.Finished(pod) && pod.Status.Phase != corev1.PodPending && pod.DeletionTimestamp == nil
}

// checkBudget takes one disruption from the pod's budget, if it has one.
func (e *evictor) checkBudget(ctx context.Context, pod *corev1.Pod, dryRun bool) error {
	if !protected(pod) {
		return nil
	}
	list, err := e.budgets.List(ctx, nil)
	if err != nil {
		return err
	}
	var names []string
	for _, budget := range list.(*policyv1.PodDisruptionBudgetList).Items {
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			names = append(names, budget.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	if len(names) > 1 {
		return &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusInternalServerError,
			Message: "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.",
		}}
	}
	key, err := e.budgets.KeyFunc(ctx, names[0])
	if err != nil {
		return err
	}
	// Check and decrement in one conditional write, so that concurrent evictions cannot exceed the budget.
	err = e.budgets.Storage.GuaranteedUpdate(ctx, key, &policyv1.PodDisruptionBudget{}, false, nil,
		storage.SimpleUpdate(func(budget runtime.Object) (runtime.Object, error) {
			return budget, checkAndDecrement(budget.(*policyv1.PodDisruptionBudget), pod, metav1.NewTime(e.host.Now()))
		}), dryRun, nil)
	if storage.IsNotFound(err) {
		return nil
	}
	return err
}

func checkAndDecrement(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod, now metav1.Time) error {
	status := &budget.Status
	undisturbed := status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
	switch always := ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow; {
	case !podstate.Ready(pod) && (always || undisturbed):
		return nil
	case status.ObservedGeneration < budget.Generation:
		return budgetViolation(10, fmt.Sprintf("The disruption budget %s is still being processed by the server.", budget.Name))
	case len(status.DisruptedPods) > maxDisrupted:
		return apierrors.NewForbidden(budgetsResource, budget.Name, errors.New("too many evictions await the disruption controller"))
	case status.DisruptionsAllowed <= 0:
		return budgetViolation(0, fmt.Sprintf("The disruption budget %s needs %d healthy pods and has %d currently",
			budget.Name, status.DesiredHealthy, status.CurrentHealthy))
	}
	fill.Key(&status.DisruptedPods, pod.Name, now)
	if status.DisruptionsAllowed--; status.DisruptionsAllowed == 0 {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse, Reason: policyv1.InsufficientPodsReason,
			ObservedGeneration: status.ObservedGeneration, LastTransitionTime: now,
		})
	}
	return nil
}

func budgetViolation(retryAfterSeconds int, cause string) error {
	err := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", retryAfterSeconds)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: cause}}
	return err
}

// markDisrupted sets the DisruptionTarget condition.
func (e *evictor) markDisrupted(ctx context.Context, checked *corev1.Pod) error {
	key, err := e.pods.KeyFunc(ctx, checked.Name)
	if err != nil {
		return err
	}
	err = e.pods.Storage.GuaranteedUpdate(ctx, key, &corev1.Pod{}, false, nil,
		storage.SimpleUpdate(func(obj runtime.Object) (runtime.Object, error) {
			pod := obj.(*corev1.Pod)
			if pod.UID != checked.UID || protected(pod) && (!protected(checked) || podstate.Ready(pod) && !podstate.Ready(checked)) {
				return nil, errPodChanged
			}
			podstate.SetCondition(&pod.Status, e.host.Now(), corev1.PodCondition{
				Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "EvictionByEvictionAPI", Message: "Eviction API: evicting",
			})
			return pod, nil
		}), false, nil)
	return storageerrors.InterpretUpdateError(err, podsResource, checked.Name)
}
