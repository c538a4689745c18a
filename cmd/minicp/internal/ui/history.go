package ui

import (
	"context"
	"net/url"
	"slices"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/controlclient"
	"github.com/minicp-dev/minicp/controlplane/control"
)

// maxWrites is how many writes the page keeps.
const maxWrites = 20_000

// history is the cluster's history, from when a page first asks for it. Reading it costs the cluster some work.
type history struct {
	// wanted is closed at the first question, and read once the history has been listed or is known to be missing.
	wanted, read chan struct{}
	want         sync.Once

	mu     sync.Mutex
	writes []control.Write
	// missing says why there is no history.
	missing string
}

func (h *history) add(writes ...control.Write) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.writes = append(h.writes, slices.DeleteFunc(writes, control.Write.IsRoutine)...)
	h.writes = h.writes[max(len(h.writes)-maxWrites, 0):]
}

func (h *history) get(ctx context.Context) (writes []control.Write, missing string, _ error) {
	h.want.Do(func() { close(h.wanted) })
	select {
	case <-h.read:
	case <-ctx.Done():
		return nil, "", ctx.Err()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.writes, h.missing, nil
}

// followHistory returns only when ctx ends or the connection is lost.
func (m *mirror) followHistory(ctx context.Context) error {
	h := &m.history
	select {
	case <-h.wanted:
	case <-ctx.Done():
	}
	var list control.WriteList
	client, err := controlclient.New(m.config)
	if err == nil {
		err = client.Get().Resource("writes").Do(ctx).Into(&list)
	}
	switch {
	case m.Dump != nil:
		h.missing = "This is a dump, which has a cluster's objects but not the writes that led to them."
	case apierrors.IsNotFound(err):
		h.missing = "This cluster is not minicp. Kubernetes keeps no history of writes that a client could read."
	case err != nil:
		h.missing = err.Error()
	default:
		h.add(list.Items...)
	}
	if close(h.read); h.missing != "" {
		<-ctx.Done()
		return ctx.Err()
	}
	return controlclient.WatchWrites(ctx, client, control.Query{}, list.ResourceVersion, func(w control.Write) error {
		if !w.IsRoutine() {
			h.add(w)
			m.changed()
		}
		return nil
	})
}

func (m *mirror) timeline(ctx context.Context, _ url.Values) (Timeline, error) {
	writes, missing, err := m.history.get(ctx)
	timeline := timelineOf(writes)
	timeline.Missing = missing
	return timeline, err
}

// writes returns the writes that have the given sequence numbers.
func (m *mirror) writes(ctx context.Context, query url.Values) ([]control.Write, error) {
	writes, _, err := m.history.get(ctx)
	found, wanted := []control.Write{}, sets.New(query["sequence"]...)
	for _, w := range writes {
		if wanted.Has(strconv.FormatInt(w.Sequence, 10)) {
			found = append(found, w)
		}
	}
	return found, err
}
