package etcd

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/storage/datadir"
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

// diskUsage adds up the files below dir. A database counts as far as it has been written.
func diskUsage(e *Embedded, dir string) (bytes int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Name() == "db" {
			bytes += e.etcd.Server.Backend().Size()
		} else if err == nil {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}

// startOnDisk starts etcd on a disk of its own. Start must see its size too, as it fits compaction to it.
func startOnDisk(t *testing.T, bytes int64) (*Embedded, localKV) {
	e, err := Start(t.Context(), Options{Dir: t.TempDir(), NoSync: true, free: func(string) (int64, error) { return bytes, nil }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.Close)
	kv := e.client.Kubernetes.(localKV)
	kv.space.free = func(dir string) (int64, error) { return bytes - diskUsage(e, dir), nil }
	return e, kv
}

func TestDeletingFromADiskThatEtcdFilledFreesIt(t *testing.T) {
	for name, keepEvery := range map[string]int{"everything": 1000, "two in three": 3} {
		t.Run(name, func(t *testing.T) {
			e, kv := startOnDisk(t, 250<<20)
			var revisions []int64
			for {
				response, err := kv.OptimisticPut(t.Context(), fmt.Sprint(len(revisions)), make([]byte, 1<<20), 0, kubernetes.PutOptions{})
				if err != nil {
					break
				}
				revisions = append(revisions, response.Revision)
			}
			if err := e.CheckSpace(t.Context()); err == nil || len(revisions) < 50 {
				t.Fatalf("after %d writes and a rejected one, the check gives %v", len(revisions), err)
			}
			small, err := kv.OptimisticPut(t.Context(), "0", nil, revisions[0], kubernetes.PutOptions{})
			if err != nil || !small.Succeeded {
				t.Fatalf("an update such as a deletion needs gave %v", err)
			}
			for i, revision := range revisions {
				if i%keepEvery != 0 {
					if _, err := kv.OptimisticDelete(t.Context(), fmt.Sprint(i), revision, kubernetes.DeleteOptions{}); err != nil {
						t.Fatal(err)
					}
				}
			}
			for i := range 10 {
				if _, err := kv.OptimisticPut(t.Context(), fmt.Sprint("again", i), make([]byte, 1<<20), 0, kubernetes.PutOptions{}); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

func TestTheWALStaysSmallAndLosesNothing(t *testing.T) {
	options := Options{Dir: t.TempDir(), NoSync: true}
	e, err := Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	var last kubernetes.PutResponse
	for range 150 {
		if last, err = e.client.Kubernetes.OptimisticPut(t.Context(), "key", make([]byte, 1<<20), last.Revision, kubernetes.PutOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	if bytes := diskUsage(e, datadir.ToWALDir(options.Dir)); bytes > 80<<20 {
		t.Errorf("the WAL has %d MiB", bytes>>20)
	}
	e.Close()
	if err := Verify(options.Dir); err != nil {
		t.Fatal(err)
	}
	if e, err = Start(t.Context(), options); err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	if got, err := e.client.Kubernetes.Get(t.Context(), "key", kubernetes.GetOptions{}); err != nil || got.KV.GetModRevision() != last.Revision {
		t.Errorf("the key is at revision %d, want %d: %v", got.KV.GetModRevision(), last.Revision, err)
	}
}
