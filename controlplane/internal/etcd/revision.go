package etcd

import (
	"context"

	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
)

// StartAt starts a new, empty etcd whose history begins at a revision. To a
// client that asks for an earlier one, that has been compacted away.
func StartAt(ctx context.Context, options Options, revision int64) (*Embedded, error) {
	empty, err := Start(ctx, options)
	if err != nil {
		return nil, err
	}
	empty.Close()
	store := backend.NewDefaultBackend(newLogger(options.Log), datadir.ToBackendFileName(options.Dir))
	tx := store.BatchTx()
	tx.LockOutsideApply()
	mvcc.UnsafeSetScheduledCompact(tx, revision)
	mvcc.UnsafeSetFinishedCompact(tx, revision)
	tx.Unlock()
	store.ForceCommit()
	if err := store.Close(); err != nil {
		return nil, err
	}
	return Start(ctx, options)
}
