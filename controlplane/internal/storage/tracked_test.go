package storage

import (
	"context"
	"testing"

	"go.etcd.io/etcd/client/v3/kubernetes"

	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
)

// laggingEtcd is an embedded etcd whose reads advance by one revision each.
type laggingEtcd struct {
	etcd.Backend
	revision int64
}

func (*laggingEtcd) Private() bool { return true }

type laggingKV struct {
	kubernetes.Interface
	etcd *laggingEtcd
}

func (kv laggingKV) Get(context.Context, string, kubernetes.GetOptions) (kubernetes.GetResponse, error) {
	kv.etcd.revision++
	return kubernetes.GetResponse{Revision: kv.etcd.revision}, nil
}

func TestGetIsNoOlderThanTheLastWatchEvent(t *testing.T) {
	backend := &laggingEtcd{}
	hub := &Hub{backend: backend, ctx: t.Context()}
	hub.dispatching.Store(3)
	response, err := trackedKV{laggingKV{etcd: backend}, hub}.Get(t.Context(), "/registry/example.com/widgets/a", kubernetes.GetOptions{})
	if err != nil || response.Revision != 3 {
		t.Errorf("read revision %d, with error %v, after watchers saw 3", response.Revision, err)
	}
}
