package bench

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Load says how the manifests of a user's workload are created and waited for.
type Load struct {
	// Rate is how many copies are created each second. Zero is as fast as the clients can.
	Rate float64
	// Once all are ready, the oldest ChurnPercent of the copies are replaced, ChurnCycles times.
	ChurnPercent, ChurnCycles int
	// Waits replace readiness for their kinds.
	Waits []Wait
}

// FromObjects returns a workload of the user's own objects. Options.Size is the number of copies.
func FromObjects(path string, objects []*unstructured.Unstructured, load Load) Workload {
	if path == "-" {
		path = "stdin"
	}
	return Workload{Name: filepath.Base(path), size: 1, nodes: 100, ofUser: true, execute: func(ctx context.Context, r *run) error {
		c, err := newCreator(r)
		if err != nil {
			return err
		}
		m := &manifestRun{creator: c, Load: load, manifests: divide(objects, r.Size > 1 || load.ChurnPercent > 0), observer: newObserver()}
		return m.execute(ctx)
	}}
}

// manifestRun is one execution of a user's workload.
type manifestRun struct {
	*creator
	Load
	manifests
	observer *observer
	copies   [][]createdObject
}

func (m *manifestRun) churned() int { return (m.Size*m.ChurnPercent + 99) / 100 }

func (m *manifestRun) execute(ctx context.Context) error {
	if len(m.template) == 0 {
		return errors.New("it has only definitions, classes and RBAC, so there is nothing to time")
	}
	m.copies = make([][]createdObject, m.Size+m.ChurnCycles*m.churned())
	if err := m.createSetUp(ctx); err != nil {
		return err
	}
	if err := m.watch(ctx, "pods", &corev1.Pod{}); err != nil {
		return err
	}
	if err := m.observe(ctx); err != nil {
		return err
	}
	err := m.measure(ctx, 0, func() error {
		m.observer.tracker.begin()
		defer func() { m.endedAt = m.lastChange() }()
		return m.createAndChurn(ctx)
	})
	m.result.Copies, m.result.Unit = len(m.copies), "pods"
	stages := m.result.Stages
	if len(stages) == 0 || len(m.Waits) > 0 {
		m.result.Unit, stages = "objects", m.observer.tracker.stages()
	}
	if len(stages) > 0 {
		m.result.count(stages[0].Count, stages)
	}
	return err
}

// createSetUp creates what the timed objects need, and the namespaces that they name but the manifests do not define.
func (m *manifestRun) createSetUp(ctx context.Context) error {
	missing := sets.New[string]()
	for _, obj := range slices.Concat(m.setUp, m.shared, m.template) {
		name := cmp.Or(obj.GetNamespace(), m.namespace)
		missing.Insert(name)
		for i := 0; i == 0 || i < len(m.copies) && strings.Contains(name, IndexVariable); i++ {
			m.namespaces.Insert(withIndex(name, i))
		}
	}
	for _, obj := range slices.Concat(m.setUp, m.template) {
		if obj.GetKind() == "Namespace" {
			missing.Delete(obj.GetName())
		}
	}
	for _, name := range sets.List(missing.Delete(m.namespace)) {
		namespace := &unstructured.Unstructured{}
		namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
		namespace.SetName(name)
		if mentionsIndex(namespace) {
			m.template = slices.Insert(m.template, 0, namespace)
		} else {
			m.setUp = slices.Insert(m.setUp, 0, namespace)
		}
	}
	for _, obj := range m.setUp {
		if _, err := m.create(ctx, obj); err != nil {
			return err
		}
	}
	return nil
}

func (m *manifestRun) createAndChurn(ctx context.Context) error {
	err := m.atOnce(ctx, func() error {
		if _, err := m.createTimed(ctx, m.shared); err != nil {
			return err
		}
		if err := m.createCopies(ctx, 0, m.Size); err != nil {
			return err
		}
		_, err := m.createTimed(ctx, m.gates)
		return err
	})
	if err == nil {
		err = m.awaitAll(ctx)
	}
	for cycle, count := 0, m.churned(); cycle < m.ChurnCycles && count > 0 && err == nil; cycle++ {
		if err = m.remove(ctx, slices.Concat(m.copies[cycle*count:][:count]...)); err == nil {
			err = m.atOnce(ctx, func() error { return m.createCopies(ctx, m.Size+cycle*count, count) })
		}
		if err == nil {
			err = m.awaitAll(ctx)
		}
	}
	return err
}

// atOnce has a seeded cluster take the objects that create sends as one batch, unless they come at a rate.
func (m *manifestRun) atOnce(ctx context.Context, create func() error) error {
	if m.Rate > 0 || m.target.Batch == nil {
		return create()
	}
	return m.target.Batch(ctx, create)
}

func (m *manifestRun) createCopies(ctx context.Context, first, count int) error {
	began := time.Now()
	return m.inParallel(ctx, count, func(ctx context.Context, i int) error {
		if m.Rate > 0 {
			select {
			case <-time.After(time.Until(began.Add(time.Duration(float64(i) / m.Rate * float64(time.Second))))):
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		objects, err := m.copyOf(first + i)
		if err == nil {
			m.copies[first+i], err = m.createTimed(ctx, objects)
		}
		return err
	})
}

func (m *manifestRun) createTimed(ctx context.Context, objects []*unstructured.Unstructured) (all []createdObject, _ error) {
	for _, obj := range objects {
		sent := time.Now()
		made, err := m.create(ctx, obj)
		if err != nil {
			return all, err
		}
		if made != nil {
			m.observer.created(*made, sent)
			all = append(all, *made)
		}
	}
	return all, nil
}
