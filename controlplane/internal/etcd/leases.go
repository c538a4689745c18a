package etcd

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/lease"
)

// leases makes a lease end on time across restarts, where etcd would start its TTL again.
// A lease's ID is its deadline, in Unix microseconds. The IDs that etcd chooses are so
// large that they read as a deadline that never comes.
type leases struct {
	clientv3.Lease
	server   *etcdserver.EtcdServer
	log      logr.Logger
	cancel   context.CancelFunc
	expiring sync.WaitGroup
}

// resumeLeases revokes the leases that ran out while etcd was stopped, and each other one at its deadline.
func resumeLeases(ctx context.Context, server *etcdserver.EtcdServer, client clientv3.Lease, log logr.Logger) (*leases, error) {
	stored, err := server.LeaseLeases(ctx, &pb.LeaseLeasesRequest{})
	if err != nil {
		return nil, err
	}
	l := &leases{Lease: client, server: server, log: log}
	var (
		overdue sync.WaitGroup
		pending []int64
	)
	for _, status := range stored.Leases {
		if status.ID > time.Now().UnixMicro() {
			pending = append(pending, status.ID)
		} else {
			overdue.Go(func() { l.revoke(ctx, status.ID) })
		}
	}
	overdue.Wait()
	slices.Sort(pending)
	running, cancel := context.WithCancel(context.Background())
	l.cancel = cancel
	l.expiring.Go(func() {
		for _, id := range pending {
			select {
			case <-time.After(time.Until(time.UnixMicro(id))):
				l.revoke(running, id)
			case <-running.Done():
				return
			}
		}
	})
	return l, nil
}

func (l *leases) revoke(ctx context.Context, id int64) {
	_, err := l.server.LeaseRevoke(ctx, &pb.LeaseRevokeRequest{ID: id})
	if err != nil && !errors.Is(err, lease.ErrLeaseNotFound) && ctx.Err() == nil {
		l.log.Error(err, "Could not revoke an expired lease", "id", id)
	}
}

func (l *leases) Grant(ctx context.Context, ttl int64) (*clientv3.LeaseGrantResponse, error) {
	for id := time.Now().Add(time.Duration(ttl) * time.Second).UnixMicro(); ; id++ {
		granted, err := l.server.LeaseGrant(ctx, &pb.LeaseGrantRequest{ID: id, TTL: ttl})
		if err == nil {
			return &clientv3.LeaseGrantResponse{ResponseHeader: granted.Header, ID: clientv3.LeaseID(granted.ID), TTL: granted.TTL}, nil
		} else if !errors.Is(err, lease.ErrLeaseExists) {
			return nil, err
		}
	}
}

func (l *leases) stop() {
	l.cancel()
	l.expiring.Wait()
}
