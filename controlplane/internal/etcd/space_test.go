package etcd

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/client/v3/kubernetes"
)

func startSmall(t *testing.T) (*Embedded, localKV) {
	e, err := Start(t.Context(), Options{Dir: t.TempDir(), NoSync: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.Close)
	kv := e.client.Kubernetes.(localKV)
	kv.space.quota = 8 << 20
	return e, kv
}

func TestAFullQuotaRefusesWritesUntilObjectsGo(t *testing.T) {
	e, kv := startSmall(t)
	put := func(key string) (kubernetes.PutResponse, error) {
		defer e.etcd.Server.Backend().ForceCommit()
		return kv.OptimisticPut(t.Context(), key, make([]byte, 200<<10), 0, kubernetes.PutOptions{})
	}
	var revisions []int64
	for {
		response, err := put(fmt.Sprint(len(revisions)))
		if errors.Is(err, rpctypes.ErrNoSpace) {
			break
		} else if err != nil || len(revisions) > 100 {
			t.Fatalf("write %d gave %v", len(revisions), err)
		}
		revisions = append(revisions, response.Revision)
	}
	for i, revision := range revisions {
		if got, err := kv.Get(t.Context(), fmt.Sprint(i), kubernetes.GetOptions{}); err != nil || got.KV == nil {
			t.Fatalf("reading a full store: %v", err)
		}
		if got, err := kv.OptimisticDelete(t.Context(), fmt.Sprint(i), revision, kubernetes.DeleteOptions{}); err != nil || !got.Succeeded {
			t.Fatalf("deleting from a full store: %v", err)
		}
	}
	if _, err := put("again"); err != nil {
		t.Fatal(err)
	}
	if size := e.etcd.Server.Backend().Size(); size > 2<<20 {
		t.Errorf("the file still has %d bytes", size)
	}
}

func TestChurnNeverFillsTheQuota(t *testing.T) {
	e, kv := startSmall(t)
	var last kubernetes.PutResponse
	for i := range 1000 {
		var err error
		if last, err = kv.OptimisticPut(t.Context(), "key", make([]byte, 20<<10), last.Revision, kubernetes.PutOptions{}); err != nil || !last.Succeeded {
			t.Fatalf("write %d gave %v", i, err)
		}
		e.etcd.Server.Backend().ForceCommit()
		if size := e.etcd.Server.Backend().Size(); size > kv.space.quota {
			t.Fatalf("after write %d the file has %d bytes", i, size)
		}
	}
}

func TestAFullDiskRefusesWritesUntilThereIsRoom(t *testing.T) {
	_, kv := startSmall(t)
	kv.space.free = func(string) (int64, error) { return 5 << 20, nil }
	if _, err := kv.OptimisticPut(t.Context(), "key", nil, 0, kubernetes.PutOptions{}); err == nil || !strings.Contains(err.Error(), "only 5 MiB left") {
		t.Errorf("a write to a full disk gave %v", err)
	}
	kv.space.free = func(string) (int64, error) { return 1 << 30, nil }
	if got, err := kv.OptimisticPut(t.Context(), "key", nil, 0, kubernetes.PutOptions{}); err != nil || !got.Succeeded {
		t.Errorf("a write after room was made gave %v", err)
	}
}
