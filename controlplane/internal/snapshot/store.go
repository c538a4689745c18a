package snapshot

import (
	"context"
	"io"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"

	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
)

const (
	page = 1000
	// A transaction stays below etcd's limits of 128 operations and 1.5 MiB.
	batchObjects = 100
	batchBytes   = 1 << 20
	eventTTL     = time.Hour
	// revisionGap is more changes than a cluster is likely to see after its snapshot.
	revisionGap = 1_000_000_000
)

// Save writes all keys below a prefix, as they are at one revision.
func Save(ctx context.Context, out io.Writer, client *kubernetes.Client, prefix string, header Header) error {
	now, err := client.Kubernetes.Get(ctx, prefix, kubernetes.GetOptions{})
	if err != nil {
		return err
	}
	header.Revision = now.Revision
	return write(out, header, func(add func(record) error) error {
		options := kubernetes.ListOptions{Revision: header.Revision, Limit: page}
		for {
			list, err := client.Kubernetes.List(ctx, prefix, options)
			if err != nil {
				return err
			}
			for _, stored := range list.Kvs {
				if err := add(record{Key: string(stored.Key), Value: stored.Value, Expires: stored.Lease != 0}); err != nil {
					return err
				}
			}
			if len(list.Kvs) < page {
				return nil
			}
			options.Continue = string(list.Kvs[page-1].Key) + "\x00"
		}
	})
}

// Unpack makes a new etcd in dir that holds the snapshot's objects.
//
// The restored revisions must be above any that a client has seen, also after later
// writes or other restores. The time in microseconds is high enough,
// since no cluster makes a million changes a second.
func (f *File) Unpack(ctx context.Context, dir string) error {
	backend, err := etcd.StartAt(ctx, etcd.Options{Dir: dir}, max(f.Revision+revisionGap, time.Now().UnixMicro()))
	if err != nil {
		return err
	}
	defer backend.Close()
	client := backend.Client().Client
	lease, err := client.Grant(ctx, int64(eventTTL.Seconds()))
	if err != nil {
		return err
	}
	var (
		batch []clientv3.Op
		bytes int
	)
	flush := func() error {
		err := backend.PutAll(ctx, batch)
		batch, bytes = nil, 0
		return err
	}
	err = f.each(func(r record) error {
		size := len(r.Key) + len(r.Value)
		if len(batch) == batchObjects || bytes+size > batchBytes {
			if err := flush(); err != nil {
				return err
			}
		}
		id := clientv3.NoLease
		if r.Expires {
			id = lease.ID
		}
		batch, bytes = append(batch, clientv3.OpPut(r.Key, string(r.Value), clientv3.WithLease(id))), bytes+size
		return nil
	})
	if err != nil {
		return err
	}
	if err := flush(); err != nil {
		return err
	}
	// A restored cluster that could take no write would be worse than the one that it replaces.
	return backend.CheckSpace(ctx)
}
