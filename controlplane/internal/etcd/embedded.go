package etcd

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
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

	"github.com/minicp-dev/minicp/controlplane/internal/process"
)

// quotaBytes bounds the database file, and with it the address space that etcd maps.
const quotaBytes = 8 << 30

// Options configure an embedded etcd.
type Options struct {
	Dir string
	// NoSync skips fsync, for data that need not outlive the process.
	NoSync bool
	Log    logr.Logger
	// SpaceHint, if set, tells the user of a full disk what else can be removed.
	SpaceHint string

	// free tells how many bytes a directory's disk has left. Tests set it.
	free func(dir string) (int64, error)
}

// Embedded is a one-member etcd in this process, with no listener.
type Embedded struct {
	etcd   *embed.Etcd
	client *kubernetes.Client
	space  *space
	leases *leases
}

// Start returns once etcd takes requests.
func Start(ctx context.Context, options Options) (_ *Embedded, err error) {
	process.Prepare()
	config := embed.NewConfig()
	if config.Dir, err = filepath.Abs(options.Dir); err != nil {
		return nil, err
	}
	config.ListenClientUrls, config.ListenPeerUrls = nil, nil
	config.UnsafeNoFsync = options.NoSync
	config.QuotaBackendBytes = quotaBytes
	quota := config.QuotaBackendBytes
	if bytes, limited := process.AddressSpace(); limited {
		// With a quota of its own, etcd would map all of it at once.
		quota, config.QuotaBackendBytes = min(quota, bytes/4), -1
	}
	// No follower has to catch up from the raft log, and raftLog removes its old files.
	config.SnapshotCatchUpEntries, config.MaxWalFiles, config.MaxSnapFiles = 10, 0, 0
	if options.free == nil {
		options.free = freeBytes
	}
	if err := fitToDisk(config, options.free); err != nil {
		return nil, err
	}
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(newLogger(options.Log))
	// A single member needs no heartbeats, and each one would wake an idle process.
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
	e := &Embedded{etcd: etcd, client: &kubernetes.Client{Client: v3client.New(etcd.Server)}}
	if err := e.start(ctx, options, quota); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

func (e *Embedded) start(ctx context.Context, options Options, quota int64) (err error) {
	server := e.etcd.Server
	if err := elect(ctx, e.etcd); err != nil {
		return err
	}
	if e.space, err = newSpace(server, quota, options); err != nil {
		return err
	}
	e.client.Kubernetes = localKV{Interface: e.client, server: v3rpc.NewQuotaKVServer(server), space: e.space}
	if e.leases, err = resumeLeases(ctx, server, e.client.Lease, options.Log); err != nil {
		return err
	}
	e.client.Lease = e.leases
	return nil
}

// elect starts a leader election at once instead of after an election timeout.
// raft declines until it has applied its own membership, and no event says when that is.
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

// BytesInUse implements Backend.
func (e *Embedded) BytesInUse(context.Context) (int64, error) {
	return e.etcd.Server.Backend().SizeInUse(), nil
}

// CheckSpace implements Backend. It reclaims what it can first.
func (e *Embedded) CheckSpace(context.Context) error { return e.space.check(creation) }

// CheckFiles fails if etcd's directory has been removed or replaced.
func (e *Embedded) CheckFiles() error { return e.space.raftLog.check() }

// PutAll stores a batch of objects in one transaction, if there is space for them.
func (e *Embedded) PutAll(ctx context.Context, puts []clientv3.Op) error {
	bytes := 0
	for _, put := range puts {
		bytes += len(put.ValueBytes())
	}
	done, err := e.space.admit(ctx, bytes, true)
	if err != nil {
		return err
	}
	defer done()
	_, err = e.client.Txn(ctx).Then(puts...).Commit()
	return err
}

// Close implements Backend.
func (e *Embedded) Close() {
	if e.leases != nil {
		e.leases.stop()
	}
	if e.space != nil {
		e.space.close()
	}
	// A client without a connection always reports that its context was cancelled.
	_ = e.client.Close()
	e.etcd.Close()
}
