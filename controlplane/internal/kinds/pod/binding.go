package pod

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	storageerrors "k8s.io/apiserver/pkg/storage/errors"
	"k8s.io/apiserver/pkg/util/dryrun"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/controlplane/internal/storage/shallow"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// Bindings declares the legacy bindings resource, which pods/binding replaces.
func Bindings() registry.Declaration {
	return registry.Virtual{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "bindings",
		Storages: func(host *registry.Host) map[string]rest.Storage {
			return map[string]rest.Storage{"": &bindings{binder{host, registry.StoreOf[*corev1.Pod](host, podsResource)}}}
		},
	}
}

// binder serves pods/binding.
type binder struct {
	host *registry.Host
	pods *registry.Store[*corev1.Pod]
}

func (b *binder) New() runtime.Object { return &corev1.Binding{} }

func (b *binder) Destroy() {}

// PreserveRequestObjectMetaSystemFieldsOnSubresourceCreate keeps the UID, which is a precondition.
func (b *binder) PreserveRequestObjectMetaSystemFieldsOnSubresourceCreate() bool { return true }

func (b *binder) Create(ctx context.Context, name string, obj runtime.Object, admit rest.ValidateObjectFunc,
	options *metav1.CreateOptions,
) (runtime.Object, error) {
	binding := obj.(*corev1.Binding)
	if binding.Name != name {
		return nil, apierrors.NewBadRequest("name in URL does not match name in Binding object")
	}
	if errs := validateBinding(binding); len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	if admit != nil {
		if err := admit(ctx, binding); err != nil {
			return nil, err
		}
	}
	key, err := b.pods.KeyFunc(ctx, name)
	if err != nil {
		return nil, err
	}
	var preconditions storage.Preconditions
	if binding.UID != "" {
		preconditions.UID = &binding.UID
	}
	if binding.ResourceVersion != "" {
		preconditions.ResourceVersion = &binding.ResourceVersion
	}
	err = b.pods.Storage.GuaranteedUpdate(shallow.Allow(ctx), key, &corev1.Pod{}, false, &preconditions,
		storage.SimpleUpdate(func(pod runtime.Object) (runtime.Object, error) {
			return pod, bind(pod.(*corev1.Pod), binding, metav1.NewTime(b.host.Now()))
		}), options != nil && dryrun.IsDryRun(options.DryRun), nil)
	if err == nil {
		return &metav1.Status{Status: metav1.StatusSuccess}, nil
	}
	err = storageerrors.InterpretUpdateError(err, podsResource, name)
	if status := (*apierrors.StatusError)(nil); errors.As(err, &status) {
		return nil, err
	}
	return nil, apierrors.NewConflict(corev1.Resource("pods/binding"), name, err)
}

func validateBinding(binding *corev1.Binding) (errs field.ErrorList) {
	if kind := binding.Target.Kind; kind != "" && kind != "Node" {
		errs = append(errs, field.NotSupported(field.NewPath("target", "kind"), kind, []string{"Node", "<empty>"}))
	}
	if binding.Target.Name == "" {
		errs = append(errs, field.Required(field.NewPath("target", "name"), ""))
	} else if problems := check.DNSSubdomain(binding.Target.Name); problems != nil && features.Since(35) {
		errs = append(errs, field.Invalid(field.NewPath("target", "name"), binding.Target.Name, problems[0]))
	}
	return errs
}

// bind changes a shallow copy of the stored pod.
func bind(pod *corev1.Pod, binding *corev1.Binding, now metav1.Time) error {
	switch {
	case pod.DeletionTimestamp != nil:
		return fmt.Errorf("pod %s is being deleted, cannot be assigned to a host", pod.Name)
	case pod.Spec.NodeName != "":
		return fmt.Errorf("pod %s is already assigned to node %q", pod.Name, pod.Spec.NodeName)
	case len(pod.Spec.SchedulingGates) > 0:
		return fmt.Errorf("pod %s has non-empty .spec.schedulingGates", pod.Name)
	}
	pod.Spec.NodeName = binding.Target.Name
	pod.Annotations, pod.Labels, pod.Status.Conditions = maps.Clone(pod.Annotations), maps.Clone(pod.Labels), slices.Clone(pod.Status.Conditions)
	if features.Enabled(features.ClearingNominatedNodeNameAfterBinding) {
		pod.Status.NominatedNodeName = ""
	}
	for key, value := range binding.Annotations {
		fill.Key(&pod.Annotations, key, value)
	}
	if features.Enabled(features.PodTopologyLabelsAdmission) {
		for key, value := range binding.Labels {
			fill.Key(&pod.Labels, key, value)
		}
	}
	podstate.SetCondition(&pod.Status, now.Time, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue})
	return nil
}

// bindings takes the pod's name from the body.
type bindings struct{ binder binder }

func (b *bindings) New() runtime.Object { return b.binder.New() }

func (b *bindings) Destroy() {}

func (b *bindings) NamespaceScoped() bool { return true }

func (b *bindings) GetSingularName() string { return "binding" }

func (b *bindings) Create(ctx context.Context, obj runtime.Object, admit rest.ValidateObjectFunc,
	options *metav1.CreateOptions,
) (runtime.Object, error) {
	return b.binder.Create(ctx, obj.(*corev1.Binding).Name, obj, admit, options)
}
