package operator

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/controllers/internal/anykind"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/objectbehavior"
	"github.com/minicp-dev/minicp/internal/objectbehavior/behaviorcel"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// unreadableRetry is how soon an object is read again for an author who was not allowed to.
const unreadableRetry = time.Minute

func (c *controller) sync(ctx context.Context, k key) (p reconcile.Plan, _ error) {
	if k.Name == "" {
		c.enqueueAll(k.Resource)
		return p, nil
	}
	cached, exists := c.env.Catalog.Get(schema.ParseGroupResource(k.Resource), k.Namespace, k.Name)
	var stored record
	for _, r := range c.recordsOf(indexKey(k)) {
		if exists && r.Name == string(cached.GetUID()) {
			stored = r
		} else {
			p.Add(c.store(r, nil))
		}
	}
	resources := c.env.Catalog.Resources()
	i := slices.IndexFunc(resources, func(r kube.Resource) bool { return r.GroupResource().String() == k.Resource })
	if !exists || i < 0 {
		return p, nil
	}
	resource := resources[i]
	if stored == nil {
		stored = &objectbehavior.ObjectBehaviorRecord{ObjectMeta: metav1.ObjectMeta{Name: string(cached.GetUID())}, Object: k}
	}
	runs := slices.DeleteFunc(slices.Clone(stored.Runs), func(r run) bool { return c.behaviors.Get("", r.Behavior) == nil })

	var (
		obj        *unstructured.Unstructured
		candidates []candidate
		authors    = map[*behaviorcel.Program]*author{}
	)
	for _, b := range c.unfinished(k.Resource, cached, runs) {
		a, live, err := c.read(ctx, b, resource, cached)
		if apierrors.IsNotFound(err) || err == nil && live.GetUID() != cached.GetUID() {
			return p, nil
		} else if err != nil {
			c.env.Record(failure(anykind.Stub(resource, cached), b.Name, err))
			if !apierrors.IsForbidden(err) {
				return p, err
			}
			p.RequeueAt(c.env.Clock.Now().Add(unreadableRetry))
			continue
		}
		if live.GetResourceVersion() != cached.GetResourceVersion() {
			// The change has queued the key again.
			return p, nil
		}
		obj, authors[a.Program], candidates = live, a, append(candidates, candidate{Program: a.Program})
		if cached.GetAnnotations()[ancestryAnnotation] != "" {
			candidates[len(candidates)-1].latestDue = c.latestDue(b.Name)
		}
	}
	s := plan(c.env.Clock.Now(), obj, candidates, runs)
	for _, event := range s.events {
		c.env.Record(event)
	}
	p.RequeueAt(s.requeueAt)
	if s.due != nil {
		c.carryOut(&p, authors[s.due], resource, obj, stored, s.runs)
	} else if !equality.Semantic.DeepEqual(s.runs, stored.Runs) {
		p.Add(c.store(stored, s.runs))
	}
	return p, nil
}

// unfinished returns the behaviors that select obj and have not acted on its generation, by name.
func (c *controller) unfinished(resource string, obj kube.Object, runs []run) []behavior {
	behaviors := slices.DeleteFunc(c.behaviorsOf(resource), func(b behavior) bool {
		i := runOf(runs, b.Name)
		return obj.GetDeletionTimestamp() != nil || !b.Selects(obj) || i >= 0 && runs[i].Done && runs[i].IsFor(b, obj)
	})
	slices.SortFunc(behaviors, func(a, b behavior) int { return strings.Compare(a.Name, b.Name) })
	return behaviors
}

// read gets the whole object as the behavior's author. The cache has only a custom resource's metadata.
func (c *controller) read(ctx context.Context, b behavior, resource kube.Resource, cached kube.Object) (*author, *unstructured.Unstructured, error) {
	program, err := c.program(b)
	if err != nil {
		return nil, nil, err
	}
	a, err := newAuthor(c.env.Config, program)
	if err != nil {
		return nil, nil, err
	}
	live, err := a.client.Resource(resource.GroupVersionResource).Namespace(cached.GetNamespace()).Get(ctx, cached.GetName(), metav1.GetOptions{})
	return a, live, err
}

// carryOut plans a due run. A failed write is retried with the runner's backoff. A failed
// expression would fail again, so it waits for the object or the behavior to change.
func (c *controller) carryOut(p *reconcile.Plan, a *author, resource kube.Resource, obj *unstructured.Unstructured, stored record, runs []run) {
	before := obj.GetGeneration()
	effects, err := a.Evaluate(obj, c.env.Clock.Now())
	if err != nil {
		if runs = finish(runs, a.Name, before, before, err, false); !equality.Semantic.DeepEqual(runs, stored.Runs) {
			p.Add(c.store(stored, runs))
			p.Record(failure(obj, a.Name, err))
			p.Requeue()
		}
		return
	}
	p.Add(reconcile.Do("run", obj, func(ctx context.Context) error {
		after, err := c.act(ctx, a, resource, obj, effects)
		if apierrors.IsConflict(err) || err != nil && ctx.Err() != nil {
			return err
		} else if err != nil {
			c.env.Record(failure(obj, a.Name, err))
		}
		// Record the run even during a shutdown, or the next start would repeat it.
		return cmp.Or(c.write(context.WithoutCancel(ctx), stored, finish(runs, a.Name, before, after, err, err != nil)), err)
	}))
	p.Requeue()
}

func (c *controller) store(stored record, runs []run) reconcile.Write {
	return reconcile.Do("store", stored, func(ctx context.Context) error { return c.write(ctx, stored, runs) })
}

// write makes the record hold runs, and deletes it if there are none.
func (c *controller) write(ctx context.Context, stored record, runs []run) (err error) {
	next := *stored
	next.SetGroupVersionKind(objectbehavior.GroupVersion.WithKind("ObjectBehaviorRecord"))
	switch next.Runs = runs; {
	case len(runs) == 0:
		if err = c.env.API.Delete(ctx, &next, metav1.DeleteOptions{}); apierrors.IsNotFound(err) {
			return nil
		}
	case stored.ResourceVersion == "":
		_, err = c.env.API.Create(ctx, &next)
	default:
		_, err = c.env.API.Update(ctx, &next, "")
	}
	return err
}
