package etcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/raft/v3/raftpb"
)

// quotaBytes bounds the database file, and with it the address space that etcd maps.
const quotaBytes = 8 << 30

// Options configure an embedded etcd.
type Options struct {
	Dir string
	// NoSync skips fsync, for data that need not outlive the process.
	NoSync bool
	Log    logr.Logger
}

// Embedded is a one-member etcd in this process, with no listener.
type Embedded struct {
	etcd   *embed.Etcd
	client *kubernetes.Client
}

// Start returns once etcd takes requests.
func Start(ctx context.Context, options Options) (_ *Embedded, err error) {
	config := embed.NewConfig()
	config.Dir = options.Dir
	config.ListenClientUrls, config.ListenPeerUrls = nil, nil
	config.UnsafeNoFsync = options.NoSync
	config.QuotaBackendBytes = quotaBytes
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(newLogger(options.Log))
	// Nobody listens to a lone member's heartbeat, and each one wakes an idle process.
	config.TickMs, config.ElectionMs = 1000, 5000
	config.WarningApplyDuration = 5 * time.Second

	defer func() {
		// etcd reports damaged files by panicking.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return nil, err
	}
	if err := elect(ctx, etcd); err != nil {
		etcd.Close()
		return nil, err
	}
	client := &kubernetes.Client{Client: v3client.New(etcd.Server)}
	room := &space{server: etcd.Server, dir: options.Dir, quota: quotaBytes, free: freeBytes, log: options.Log}
	client.Kubernetes = localKV{Interface: client, server: v3rpc.NewQuotaKVServer(etcd.Server), space: room}
	return &Embedded{etcd: etcd, client: client}, nil
}

// elect has the member campaign at once instead of after an election timeout.
// It declines until it has applied its own membership, and no event says when that is.
func elect(ctx context.Context, etcd *embed.Etcd) error {
	id := uint64(etcd.Server.MemberID())
	retry := time.NewTicker(time.Millisecond)
	defer retry.Stop()
	for {
		if err := etcd.Server.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &id, To: &id}); err != nil {
			return err
		}
		select {
		case <-etcd.Server.ReadyNotify():
			return nil
		case <-etcd.Server.StopNotify():
			return errors.New("etcd stopped while starting")
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-retry.C:
		}
	}
}

// Client implements Backend.
func (e *Embedded) Client() *kubernetes.Client { return e.client }

// Private implements Backend.
func (e *Embedded) Private() bool { return true }

// Watch implements Backend. It reads the store directly: the in-process gRPC
// stream costs four goroutine hops for each event.
func (e *Embedded) Watch(ctx context.Context, after int64) (Changes, error) {
	stream := e.etcd.Server.Watchable().NewWatchStream()
	if _, err := stream.Watch(ctx, clientv3.AutoWatchID, []byte{0}, []byte{}, after+1); err != nil {
		stream.Close()
		return nil, err
	}
	return func() ([]*mvccpb.Event, error) {
		select {
		case response := <-stream.Chan():
			if response.CompactRevision == 0 {
				return response.Events, nil
			}
			stream.Close()
			return nil, rpctypes.ErrCompacted
		case <-ctx.Done():
			stream.Close()
			return nil, context.Cause(ctx)
		}
	}, nil
}

// Close implements Backend.
func (e *Embedded) Close() {
	// A client without a connection always reports that its context was cancelled.
	_ = e.client.Close()
	e.etcd.Close()
}
