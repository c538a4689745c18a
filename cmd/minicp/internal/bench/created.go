package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/applyorder"
)

// settleTime is how long Kubernetes may take to serve a new CRD, or to admit what needs a new service account or class.
const settleTime = 3 * time.Second

// objectID names an object of any resource.
type objectID struct {
	resource        schema.GroupVersionResource
	namespace, name string
}

func (id objectID) ref() readiness.Ref {
	r := id.resource
	return readiness.Ref{Kind: r.Resource + "." + r.Version + "." + r.Group, Namespace: id.namespace, Name: id.name}
}

func (id objectID) String() string { return id.resource.GroupResource().String() + "/" + id.name }

// createdObject is an object that the run has created.
type createdObject struct {
	objectID
	uid types.UID
}

// creator creates a user's objects, and remembers them so that the run removes nothing else.
type creator struct {
	*run
	dynamic   dynamic.Interface
	discovery discovery.CachedDiscoveryInterface
	mapper    *restmapper.DeferredDiscoveryRESTMapper

	mu      sync.Mutex
	created []createdObject
}

func newCreator(r *run) (*creator, error) {
	client, err := dynamic.NewForConfig(r.config)
	cached := memory.NewMemCacheClient(r.client.Discovery())
	c := &creator{run: r, dynamic: client, discovery: cached, mapper: restmapper.NewDeferredDiscoveryRESTMapper(cached)}
	r.undo = append(r.undo, func(ctx context.Context) error { return c.remove(ctx, c.created) })
	return c, err
}

// retry repeats a call while its error may only mean that the cluster has not yet noticed an earlier object.
func retry(ctx context.Context, early func(error) bool, call func() error) (err error) {
	// The call's own error says more than the poll's.
	_ = until(ctx, settleTime, func(context.Context) (bool, error) {
		err = call()
		return err == nil || !early(err), nil
	})
	return err
}

func (c *creator) discover(ctx context.Context, find func() (*meta.RESTMapping, error)) (mapping *meta.RESTMapping, _ error) {
	err := retry(ctx, meta.IsNoMatchError, func() (err error) {
		if mapping, err = find(); meta.IsNoMatchError(err) {
			c.mapper.Reset()
		}
		return err
	})
	return mapping, err
}

func (c *creator) mappingOf(ctx context.Context, obj *unstructured.Unstructured) (*meta.RESTMapping, error) {
	kind := obj.GroupVersionKind()
	return c.discover(ctx, func() (*meta.RESTMapping, error) { return c.mapper.RESTMapping(kind.GroupKind(), kind.Version) })
}

// mappingNamed takes a kind as kubectl does.
func (c *creator) mappingNamed(ctx context.Context, name string) (*meta.RESTMapping, error) {
	return c.discover(ctx, func() (*meta.RESTMapping, error) {
		kind, err := restmapper.NewShortcutExpander(c.mapper, c.discovery, nil).KindFor(schema.ParseGroupResource(strings.ToLower(name)).WithVersion(""))
		if err != nil {
			return nil, err
		}
		return c.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	})
}

// create returns nil for a Namespace or a CRD that exists already. Any other object that exists is an error.
func (c *creator) create(ctx context.Context, obj *unstructured.Unstructured) (*createdObject, error) {
	mapping, err := c.mappingOf(ctx, obj)
	if err != nil {
		return nil, err
	}
	id := objectID{resource: mapping.Resource, name: obj.GetName()}
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		id.namespace = cmp.Or(obj.GetNamespace(), c.namespace)
	}
	own, client := withoutOrigin(obj), c.dynamic.Resource(id.resource).Namespace(id.namespace)
	own.SetNamespace(id.namespace)
	var stored *unstructured.Unstructured
	err = retry(ctx, func(err error) bool {
		return strings.Contains(err.Error(), "error looking up service account") || strings.Contains(err.Error(), "no PriorityClass") ||
			strings.Contains(err.Error(), "status unknown for quota")
	}, func() (err error) {
		// Do not cancel this request, or the object could appear after the cleanup.
		stored, err = client.Create(context.WithoutCancel(ctx), own, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
		return err
	})
	switch {
	case apierrors.IsAlreadyExists(err) && applyorder.Of(obj.GetKind()) == applyorder.Definition:
		return nil, nil
	case apierrors.IsAlreadyExists(err):
		return nil, fmt.Errorf("%w, and a run changes only what it has created: rename it, or put %s in the name of a copied object", err, IndexVariable)
	case err != nil:
		return nil, fmt.Errorf("creating %s: %w", id, err)
	}
	id.name = stored.GetName()
	made := createdObject{id, stored.GetUID()}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.created = append(c.created, made)
	return &made, ctx.Err()
}

// remove deletes objects with their dependents, and waits until they are gone. Each rank of the order of creation goes
// before the one that it needed.
func (c *creator) remove(ctx context.Context, objects []createdObject) (err error) {
	var (
		namespaces = sets.New[string]()
		byRank     [applyorder.Gate + 1][]createdObject
	)
	for _, obj := range objects {
		if obj.resource.Resource == "namespaces" {
			namespaces.Insert(obj.name)
		}
	}
	for _, obj := range objects {
		kind, err := c.mapper.KindFor(obj.resource)
		if err != nil {
			return err
		}
		// A namespace takes its objects along, but an operator may need its RBAC to release a custom resource.
		if rank := applyorder.Of(kind.Kind); !namespaces.Has(obj.namespace) || isCustom(kind) {
			if kind.Kind == "PersistentVolume" {
				rank = applyorder.Definition // its claim blocks its deletion
			}
			byRank[rank] = append(byRank[rank], obj)
		}
	}
	for _, batch := range slices.Backward(byRank[:]) {
		err = errors.Join(err, c.inParallel(ctx, len(batch), func(ctx context.Context, i int) error { return c.delete(ctx, batch[i]) }))
		err = errors.Join(err, c.inParallel(ctx, len(batch), func(ctx context.Context, i int) error { return c.awaitGone(ctx, batch[i]) }))
	}
	return err
}

func (c *creator) delete(ctx context.Context, obj createdObject) error {
	options := metav1.NewPreconditionDeleteOptions(string(obj.uid))
	options.PropagationPolicy = new(metav1.DeletePropagationBackground)
	err := c.dynamic.Resource(obj.resource).Namespace(obj.namespace).Delete(ctx, obj.name, *options)
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

func (c *creator) awaitGone(ctx context.Context, obj createdObject) error {
	limit := c.Patience
	if obj.resource.Resource == "namespaces" {
		limit = cleanUpTime
	}
	err := until(ctx, limit, func(ctx context.Context) (bool, error) {
		live, err := c.dynamic.Resource(obj.resource).Namespace(obj.namespace).Get(ctx, obj.name, metav1.GetOptions{})
		return apierrors.IsNotFound(err) || err == nil && live.GetUID() != obj.uid, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the deletion of %s: %w", obj, err)
	}
	return nil
}
