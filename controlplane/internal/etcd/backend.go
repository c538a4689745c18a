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
	Close()
}

// Changes waits for the next whole revisions. It fails when the watch's context
// ends, or when they have been compacted away.
type Changes func() ([]*mvccpb.Event, error)
