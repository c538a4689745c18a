package storage

import (
	"context"
	"strings"
	"time"

	"go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

// Write is a change that this hub has made in etcd. Before is nil for a creation, and After for a deletion.
type Write struct {
	Time     time.Time
	Resource schema.GroupResource
	Key      cache.ObjectName
	// Replaces is the revision of Before.
	Revision, Replaces int64
	Before, After      []byte
}

// valueAt returns the value that a write which expects the revision would replace, if writes are recorded.
func (t trackedKV) valueAt(ctx context.Context, key string, revision int64) []byte {
	if t.hub.Record == nil || revision == 0 {
		return nil
	}
	// If the key is at another revision, the write fails and the value is not used.
	response, _ := t.Get(ctx, key, kubernetes.GetOptions{})
	return response.KV.GetValue()
}

func (t trackedKV) record(ctx context.Context, key string, replaces, revision int64, before, after []byte) {
	if t.hub.Record == nil {
		return
	}
	w, prefix := Write{Time: t.hub.clock.Now(), Revision: revision, Replaces: replaces, Before: before, After: after}, prefixOf(key)
	w.Resource.Group, w.Resource.Resource, _ = strings.Cut(strings.Trim(strings.TrimPrefix(prefix, Root), "/"), "/")
	if w.Resource.Group == "core" {
		w.Resource.Group = ""
	}
	// A key has at most two parts after its prefix.
	w.Key, _ = cache.ParseObjectName(key[len(prefix):])
	t.hub.Record(ctx, w)
}
