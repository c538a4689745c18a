package etcd

import (
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

func TestARestartDoesNotProlongALease(t *testing.T) {
	ctx, options := t.Context(), Options{Dir: t.TempDir(), NoSync: true}
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	e, err := Start(ctx, options)
	must(e, err)
	before := time.Now()
	fresh, err := e.client.Grant(ctx, 3600)
	must(fresh, err)
	if deadline := time.UnixMicro(int64(fresh.ID)).Add(-time.Hour); deadline.Before(before.Truncate(time.Microsecond)) || deadline.After(time.Now()) {
		t.Errorf("a lease granted at %s counts from %s", before, deadline)
	}
	must(e.client.Put(ctx, "fresh", "", clientv3.WithLease(fresh.ID)))
	for key, id := range map[string]int64{"overdue": before.UnixMicro(), "due soon": before.Add(time.Second).UnixMicro(), "with etcd's own ID": 0} {
		granted, err := e.etcd.Server.LeaseGrant(ctx, &pb.LeaseGrantRequest{ID: id, TTL: 3600})
		must(granted, err)
		must(e.client.Put(ctx, key, "", clientv3.WithLease(clientv3.LeaseID(granted.ID))))
	}
	e.Close()

	e, err = Start(ctx, options)
	must(e, err)
	defer e.Close()
	for key, want := range map[string]int64{"overdue": 0, "fresh": 1, "with etcd's own ID": 1} {
		if got, err := e.client.KV.Get(ctx, key); err != nil || got.Count != want {
			t.Errorf("the key %q: got %v, %v", key, got, err)
		}
	}
	changes, err := e.Watch(ctx, 1)
	must(changes, err)
	for {
		events, err := changes()
		must(events, err)
		for _, event := range events {
			if event.Type == clientv3.EventTypeDelete && string(event.Kv.Key) == "due soon" {
				return
			}
		}
	}
}
