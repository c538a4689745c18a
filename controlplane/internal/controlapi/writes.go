package controlapi

import (
	"cmp"
	"context"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/warning"

	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/controlplane/internal/history"
)

// writes serves the history. The resourceVersion of a write, and of a list, is its position there.
type writes struct {
	resource[*control.Write]
	rest.TableConvertor
	history *history.Recorder
}

func (c Cluster) writeStorage() *writes {
	type T = *control.Write
	return &writes{named[T]("writes"), &collection[T]{columns: []column[T]{{"Write", T.String}}}, c.History}
}

func (*writes) NewList() runtime.Object { return &control.WriteList{} }

func (s *writes) query(options *internalversion.ListOptions) (q control.Query, err error) {
	if s.history == nil {
		return q, apierrors.NewBadRequest(history.ErrOff.Error())
	}
	if options.FieldSelector != nil {
		if q, err = control.QueryOf(options.FieldSelector); err != nil {
			return q, apierrors.NewBadRequest(err.Error())
		}
	}
	return q, nil
}

func (s *writes) List(ctx context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	q, err := s.query(options)
	if err != nil {
		return nil, err
	}
	result := s.history.Query(q)
	if result.Truncated {
		warning.AddWarning(ctx, "", "the history is full, so its oldest writes are gone")
	}
	return &control.WriteList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.FormatInt(result.Last, 10)}, Items: append([]control.Write{}, result.Writes...)}, nil
}

// watchBatch is the least time between two queries of one watch, since each goes through the whole history.
const watchBatch = 100 * time.Millisecond

func (s *writes) Watch(ctx context.Context, options *internalversion.ListOptions) (watch.Interface, error) {
	q, err := s.query(options)
	if err != nil {
		return nil, err
	}
	if q.After, err = strconv.ParseInt(cmp.Or(options.ResourceVersion, "0"), 10, 64); err != nil {
		return nil, apierrors.NewBadRequest("resourceVersion must be that of a write or of a list of writes")
	}
	events := make(chan watch.Event)
	watcher := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		for {
			_, next := s.history.Last()
			result := s.history.Query(q)
			for i := range result.Writes {
				select {
				case events <- watch.Event{Type: watch.Added, Object: &result.Writes[i]}:
				case <-watcher.StopChan():
					return
				}
			}
			q.After = result.Last
			select {
			case <-next:
				time.Sleep(watchBatch)
			case <-watcher.StopChan():
				return
			}
		}
	}()
	return watcher, nil
}
