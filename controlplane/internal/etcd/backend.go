// Package etcd runs the etcd that a cluster stores its objects in.
package etcd

import (
	"context"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/client/v3/kubernetes"
)

// Backend is an etcd that is ready for requests.
type Backend interface {
	Client() *kubernetes.Client
	// Watch starts to follow every key from the revision after the given one.
	Watch(ctx context.Context, after int64) (Changes, error)
	// Private tells whether nobody but Client can write.
	Private() bool
	// BytesInUse is what the objects and their old revisions take in the database.
	BytesInUse(ctx context.Context) (int64, error)
	// CheckSpace tells why new objects are rejected for lack of space, if they are.
	CheckSpace(ctx context.Context) error
	Close()
}

// Changes waits for the next whole revisions. It fails when the watch's context
// ends, when its member has lost the leader, or with rpctypes.ErrCompacted.
type Changes func() ([]*mvccpb.Event, error)
