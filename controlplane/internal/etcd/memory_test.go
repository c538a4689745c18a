package etcd

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/client/v3/kubernetes"
)

func TestMemoryAnswersAsEtcdDoes(t *testing.T) {
	embedded, err := Start(t.Context(), Options{Dir: t.TempDir(), NoSync: true, Log: logr.Discard()})
	if err != nil {
		t.Fatal(err)
	}
	defer embedded.Close()
	memory := OpenMemory(NewStore())
	defer memory.Close()

	play := func(backend Backend) (transcript []string) {
		ctx, random, client := t.Context(), rand.New(rand.NewPCG(1, 2)), backend.Client()
		note := func(values ...any) { transcript = append(transcript, fmt.Sprintln(values...)) }
		show := func(kvs ...*mvccpb.KeyValue) (text string) {
			for _, kv := range kvs {
				text += fmt.Sprintln(string(kv.GetKey()), string(kv.GetValue()), kv.GetCreateRevision(), kv.GetModRevision(), kv.GetVersion())
			}
			return text
		}
		for i := range 400 {
			key := fmt.Sprintf("/a/%d", random.IntN(8))
			now, _ := client.Kubernetes.Get(ctx, key, kubernetes.GetOptions{})
			expected, past := now.KV.GetModRevision()+int64(random.IntN(5)/4), max(now.Revision+1-int64(random.IntN(20)), 0)
			switch random.IntN(8) {
			case 0, 1, 2:
				put, err := client.Kubernetes.OptimisticPut(ctx, key, fmt.Append(nil, i), expected, kubernetes.PutOptions{GetOnFailure: true})
				note("put", put.Succeeded, put.Revision, show(put.KV), err)
			case 3:
				deleted, err := client.Kubernetes.OptimisticDelete(ctx, key, expected, kubernetes.DeleteOptions{GetOnFailure: true})
				note("delete", deleted.Succeeded, deleted.Revision, show(deleted.KV), err)
			case 4:
				got, err := client.Kubernetes.Get(ctx, key, kubernetes.GetOptions{Revision: past})
				note("get", show(got.KV), err)
			case 5, 6:
				list, err := client.Kubernetes.List(ctx, "/a/", kubernetes.ListOptions{Revision: past, Limit: 3, Continue: key})
				note("list", list.Count, show(list.Kvs...), err)
			case 7:
				_, err := client.Compact(ctx, max(past, 2))
				note("compact", err)
			}
		}
		return transcript
	}
	if diff := cmp.Diff(play(embedded), play(memory)); diff != "" {
		t.Errorf("(-etcd +memory):\n%s", diff)
	}
}

func TestAFullMemoryTakesWritesAgainAfterADeletion(t *testing.T) {
	store := NewStore()
	store.quota = 16 << 10
	memory, ctx := OpenMemory(store), t.Context()
	defer memory.Close()
	put := func(key string, revision int64) (int64, error) {
		response, err := memory.OptimisticPut(ctx, key, make([]byte, 1<<10), revision, kubernetes.PutOptions{})
		return response.Revision, err
	}
	var last int64
	for i := range 14 {
		var err error
		if last, err = put(fmt.Sprint(i), 0); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := put("new", 0); !errors.Is(err, rpctypes.ErrNoSpace) || memory.CheckSpace(ctx) == nil {
		t.Fatalf("a creation past the quota got %v", err)
	}
	last, err := put("13", last)
	if err != nil {
		t.Fatalf("an update got %v", err)
	}
	if _, err := memory.OptimisticDelete(ctx, "13", last, kubernetes.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	if _, err := put("new", 0); err != nil {
		t.Errorf("a creation after a deletion got %v", err)
	}
}

func TestALeaseEndsOnlyTheKeysThatStillHaveIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, ctx := NewStore(), t.Context()
		first := OpenMemory(store)
		lease, _ := first.Client().Grant(ctx, 60)
		for _, key := range []string{"/expires", "/renewed"} {
			if _, err := first.OptimisticPut(ctx, key, nil, 0, kubernetes.PutOptions{LeaseID: lease.ID}); err != nil {
				t.Fatal(err)
			}
		}
		if response, err := first.OptimisticPut(ctx, "/renewed", nil, 3, kubernetes.PutOptions{}); !response.Succeeded {
			t.Fatal("the update failed", err)
		}
		first.Close()
		for _, store := range []*Store{store.Clone(), store} {
			memory := OpenMemory(store)
			time.Sleep(time.Minute + time.Second)
			if list, _ := memory.List(ctx, "/", kubernetes.ListOptions{}); len(list.Kvs) != 1 || string(list.Kvs[0].Key) != "/renewed" {
				t.Errorf("left: %v", list.Kvs)
			}
			memory.Close()
		}
	})
}
