package direct

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/minicp-dev/minicp/controlplane/internal/inmemory"
	"github.com/minicp-dev/minicp/controlplane/internal/storage/shallow"
	"github.com/minicp-dev/minicp/internal/kube"
)

type client struct {
	*Paths
	who      inmemory.Identity
	fallback kube.API
}

func optionsType(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: kind}
}

func result(obj runtime.Object, err error) (kube.Object, error) {
	if err != nil {
		return nil, err
	}
	return obj.(kube.Object), nil
}

func (c *client) Get(ctx context.Context, like kube.Object) (_ kube.Object, err error) {
	call := c.begin(ctx, "get", like, "")
	if call == nil {
		return c.fallback.Get(c.overHTTP(ctx, like), like)
	}
	defer call.finish(&err)
	return result(call.storage.(rest.Getter).Get(call.ctx, like.GetName(), &metav1.GetOptions{}))
}

func (c *client) Create(ctx context.Context, obj kube.Object) (_ kube.Object, err error) {
	call := c.begin(ctx, "create", obj, "")
	if call == nil {
		return c.fallback.Create(c.overHTTP(ctx, obj), obj)
	}
	defer call.finish(&err)
	own := c.decoded(obj)
	rest.WipeObjectMetaSystemFields(own)
	if err := c.Fields.Update(call.fields(), call.storage.New(), own, c.who.Manager); err != nil {
		return nil, err
	}
	validate, options, err := call.admitCreate(own)
	if err != nil {
		return nil, err
	}
	created, err := result(call.storage.(rest.Creater).Create(call.ctx, own, validate, options)) //nolint:misspell // the library's name
	if err == nil {
		call.info.Name = created.GetName()
	}
	return created, err
}

func (c *client) Bind(ctx context.Context, binding *corev1.Binding) (err error) {
	call := c.begin(ctx, "create", &corev1.Pod{ObjectMeta: binding.ObjectMeta}, "binding")
	if call == nil {
		return c.fallback.Bind(ctx, binding)
	}
	defer call.finish(&err)
	own := c.decoded(binding)
	validate, options, err := call.admitCreate(own)
	if err != nil {
		return err
	}
	_, err = call.storage.(rest.NamedCreater).Create(call.ctx, binding.Name, own, validate, options)
	return err
}

// decoded returns what the server would have had from the wire: its own, defaulted, copy.
func (c *client) decoded(obj kube.Object) kube.Object {
	own := obj.DeepCopyObject().(kube.Object)
	c.Scheme.Default(own)
	dedupOwnerReferences(own)
	return own
}

func (c *call) admitCreate(obj runtime.Object) (rest.ValidateObjectFunc, *metav1.CreateOptions, error) {
	options := &metav1.CreateOptions{TypeMeta: optionsType("CreateOptions")}
	attributes := c.attributes(obj, nil, admission.Create, options)
	return rest.AdmissionToValidateObjectFunc(c.client.Admission, attributes, c.client.objects), options, c.mutate(attributes)
}

func (c *client) Update(ctx context.Context, obj kube.Object, subresource string) (_ kube.Object, err error) {
	call := c.begin(ctx, "update", obj, subresource)
	if call == nil {
		return c.fallback.Update(c.overHTTP(ctx, obj), obj, subresource)
	}
	defer call.finish(&err)
	options := &metav1.UpdateOptions{TypeMeta: optionsType("UpdateOptions")}
	var (
		validateCreate rest.ValidateObjectFunc
		validateUpdate rest.ValidateObjectUpdateFunc
	)
	if call.validated() {
		validateCreate = rest.AdmissionToValidateObjectFunc(c.Admission,
			call.attributes(nil, nil, admission.Create, &metav1.CreateOptions{TypeMeta: optionsType("CreateOptions")}), c.objects)
		validateUpdate = rest.AdmissionToValidateObjectUpdateFunc(c.Admission, call.attributes(nil, nil, admission.Update, options), c.objects)
	}
	spec := detachSpec(&obj, subresource)
	if spec != nil {
		call.ctx = shallow.Allow(call.ctx)
	}
	// The registry copies obj anew for each attempt.
	info := rest.DefaultUpdatedObjectInfo(obj, func(_ context.Context, obj, old runtime.Object) (runtime.Object, error) {
		c.Scheme.Default(obj)
		if spec != nil {
			obj.(*corev1.Pod).Spec = *spec
		}
		dedupOwnerReferences(obj.(metav1.Object))
		if err := c.Fields.Update(call.fields(), old, obj, c.who.Manager); err != nil {
			return nil, err
		}
		if old.(metav1.Object).GetUID() == "" {
			_, _, err := call.admitCreate(obj)
			return obj, err
		}
		return obj, call.mutate(call.attributes(obj, old, admission.Update, options))
	})
	updated, _, err := call.storage.(rest.Updater).Update(call.ctx, obj.GetName(), info, validateCreate, validateUpdate, false, options)
	return result(updated, err)
}

// detachSpec takes the spec out of an update of a pod's status, so that it is not copied. Such an update
// discards the spec, and nothing on its way changes it in place. It discards the given managedFields too.
func detachSpec(obj *kube.Object, subresource string) *corev1.PodSpec {
	pod, isPod := (*obj).(*corev1.Pod)
	if !isPod || subresource != "status" {
		return nil
	}
	*obj = &corev1.Pod{ObjectMeta: pod.ObjectMeta, Status: pod.Status}
	(*obj).SetManagedFields(nil)
	return &pod.Spec
}

func (c *client) Delete(ctx context.Context, obj kube.Object, options metav1.DeleteOptions) (err error) {
	call := c.begin(ctx, "delete", obj, "")
	if call == nil {
		return c.fallback.Delete(c.overHTTP(ctx, obj), obj, options)
	}
	defer call.finish(&err)
	if err := validateDeleteOptions(&options); err != nil {
		return err
	}
	own := options.DeepCopy()
	own.TypeMeta = optionsType("DeleteOptions")
	// The library's form of this copies old, which no plugin changes.
	validate := func(ctx context.Context, old runtime.Object) error {
		attributes := call.attributes(nil, old, admission.Delete, own)
		if err := c.Admission.Admit(ctx, attributes, c.objects); err != nil {
			return err
		}
		return c.Admission.Validate(ctx, attributes, c.objects)
	}
	_, _, err = call.storage.(rest.GracefulDeleter).Delete(call.ctx, obj.GetName(), validate, own)
	return err
}
