package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/controlplane/readiness"
)

// observer follows the objects of a user's workload: when they change, and whether they meet their waits.
type observer struct {
	// tracker has the objects that have a wait or, in a run without waits, all that were created.
	tracker *tracker

	mu        sync.Mutex
	resources map[schema.GroupResource]*observedResource
	hasWaits  bool
	objects   map[types.UID]*observedObject
	changed   time.Time
	failure   error
}

type observedResource struct {
	mapping *meta.RESTMapping
	waits   []Wait
	// derived is set if the manifests have no such object, so that those which controllers create are waited for.
	derived bool
}

type observedObject struct {
	objectID
	counts, gone bool
	// met is when the object met its waits. unmet is the first wait that it has not met.
	met   time.Time
	unmet string
}

func newObserver() *observer {
	return &observer{tracker: newTracker(), resources: map[schema.GroupResource]*observedResource{}, objects: map[types.UID]*observedObject{}}
}

// observe starts the watches of the kinds that can be unready, and of those that have a wait.
func (m *manifestRun) observe(ctx context.Context) error {
	o := m.observer
	all := map[schema.GroupResource]*observedResource{}
	var copied, workloads []*observedResource
	for i, obj := range slices.Concat(m.template, m.shared) {
		mapping, err := m.mappingOf(ctx, obj)
		if err != nil {
			return err
		}
		key := mapping.Resource.GroupResource()
		if all[key] != nil {
			continue
		}
		all[key] = &observedResource{mapping: mapping}
		if isWorkload(mapping.GroupVersionKind) || obj.GetKind() == "PersistentVolumeClaim" {
			o.resources[key] = all[key]
		}
		if i < len(m.template) {
			copied = append(copied, all[key])
			if isWorkload(mapping.GroupVersionKind) {
				workloads = append(workloads, all[key])
			}
		}
	}
	for _, wait := range m.Waits {
		targets := workloads
		if wait.kind != "" {
			mapping, err := m.mappingNamed(ctx, wait.kind)
			if err != nil {
				return fmt.Errorf("--wait %s: %w", wait.text, err)
			}
			key := mapping.Resource.GroupResource()
			all[key] = cmp.Or(all[key], &observedResource{mapping: mapping, derived: true})
			targets = []*observedResource{all[key]}
		} else if len(targets) == 0 {
			targets = copied
		}
		for _, target := range targets {
			target.waits, o.hasWaits = append(target.waits, wait), true
			o.resources[target.mapping.Resource.GroupResource()] = target
		}
	}
	for _, resource := range o.resources {
		if err := m.watchResource(ctx, resource); err != nil {
			return err
		}
	}
	return nil
}

func (m *manifestRun) watchResource(ctx context.Context, resource *observedResource) error {
	namespace := ""
	if resource.mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		namespace = m.scope()
	}
	see := func(obj any, isNew, gone bool) {
		if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = tombstone.Obj
		}
		if obj, ok := obj.(*unstructured.Unstructured); ok && (obj.GetNamespace() == "" || m.namespaces.Has(obj.GetNamespace())) {
			m.observer.see(resource, obj, isNew, gone)
		}
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(m.dynamic, resource.mapping.Resource, namespace, 0, nil, nil).Informer()
	handler, err := informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(obj any, existed bool) { see(obj, !existed, false) },
		UpdateFunc: func(_, obj any) { see(obj, false, false) },
		DeleteFunc: func(obj any) { see(obj, false, true) },
	})
	if err != nil {
		return err
	}
	m.tracker.watches.Go(func() { informer.RunWithContext(ctx) })
	limited, cancel := context.WithTimeout(ctx, m.Patience)
	defer cancel()
	if !cache.WaitFor(limited, "", handler.HasSyncedChecker()) {
		return fmt.Errorf("could not watch %s: %w", resource.mapping.Resource.GroupResource(), context.Cause(limited))
	}
	return nil
}

// created notes the answer to a create, which may arrive after the object's first watch events.
func (o *observer) created(made createdObject, sent time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	resource := o.resources[made.resource.GroupResource()]
	waited := resource != nil && len(resource.waits) > 0
	if waited || !o.hasWaits {
		o.tracker.markAt(sent, string(made.uid), created)
	}
	if !o.hasWaits {
		o.tracker.mark(string(made.uid), stored)
	}
	o.changed = time.Now()
	if resource == nil {
		return
	}
	state := o.objects[made.uid]
	if state == nil {
		state = &observedObject{objectID: made.objectID}
		if waited {
			state.unmet = resource.waits[0].text
		}
		o.objects[made.uid] = state
	}
	state.counts = true
	if !state.met.IsZero() {
		o.tracker.markAt(state.met, string(made.uid), ready)
	}
}

func (o *observer) see(resource *observedResource, obj *unstructured.Unstructured, isNew, gone bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	uid, now := obj.GetUID(), time.Now()
	state := o.objects[uid]
	if state == nil && !isNew {
		return
	} else if state == nil {
		state = &observedObject{objectID: objectID{resource.mapping.Resource, obj.GetNamespace(), obj.GetName()}, counts: resource.derived}
		o.objects[uid] = state
		if resource.derived {
			o.tracker.markAt(now, string(uid), created)
		}
	}
	state.gone = gone
	if len(resource.waits) == 0 {
		if state.counts {
			o.changed = now
		}
		// A Job may be deleted as soon as it ends, before any diagnosis.
		if state.counts && gone && obj.GetKind() == "Job" && (Wait{condition: "Failed", value: "True"}).metBy(obj) {
			o.failure = fmt.Errorf("job/%s has failed", obj.GetName())
		}
	} else if i := slices.IndexFunc(resource.waits, func(w Wait) bool { return !w.metBy(obj) }); i >= 0 && state.met.IsZero() {
		state.unmet = resource.waits[i].text
	} else if state.met.IsZero() {
		state.met, state.unmet = now, ""
		if state.counts {
			o.tracker.markAt(now, string(uid), ready)
		}
	}
}

// outlook is what remains to be waited for.
type outlook struct {
	// diagnosed are the objects that have not met a wait: they have none, or may fail before they meet it.
	diagnosed []readiness.Ref
	// unmet describes one wait that is not met. It is empty if all are.
	unmet   string
	failure error
}

func (o *observer) outlook() (out outlook) {
	o.mu.Lock()
	defer o.mu.Unlock()
	seen := map[schema.GroupResource]bool{}
	for _, state := range o.objects {
		seen[state.resource.GroupResource()] = true
		if !state.counts || state.gone || !state.met.IsZero() {
			continue
		}
		out.diagnosed = append(out.diagnosed, state.ref())
		if state.unmet != "" && out.unmet == "" {
			out.unmet = fmt.Sprintf("%s does not meet %s", state.objectID, state.unmet)
		}
	}
	for key, resource := range o.resources {
		if resource.derived && !seen[key] {
			out.unmet = fmt.Sprintf("nothing has created any %s", key)
		}
	}
	out.failure = o.failure
	return out
}

func (o *observer) lastChange() time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.changed
}
