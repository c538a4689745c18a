package etcd

import (
	"cmp"
	"context"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Memory is the Backend of a cluster that keeps nothing on disk. It answers etcd's client interface from a Store, without
// raft, a write-ahead log or a database file. It has no goroutine and no periodic timer, so it suits a synctest bubble too.
type Memory struct {
	store   *Store
	client  *kubernetes.Client
	changed chan struct{}

	mu     sync.Mutex
	timers map[clientv3.LeaseID]*time.Timer // nil once closed
}

// OpenMemory serves a store. Only one Memory may use it at a time.
func OpenMemory(store *Store) *Memory {
	m := &Memory{store: store, changed: make(chan struct{}, 1), timers: map[clientv3.LeaseID]*time.Timer{}}
	client := clientv3.NewCtxClient(context.Background())
	client.KV, client.Lease = memoryKV{store: store}, memoryLeases{memory: m}
	m.client = &kubernetes.Client{Client: client, Kubernetes: m}
	store.mu.Lock()
	defer store.mu.Unlock()
	for id, lease := range store.leases {
		m.expireAt(id, lease.expiry)
	}
	return m
}

// Client implements Backend.
func (m *Memory) Client() *kubernetes.Client { return m.client }

// Private implements Backend.
func (*Memory) Private() bool { return true }

// BytesInUse implements Backend. No file is in use.
func (*Memory) BytesInUse(context.Context) (int64, error) { return 0, nil }

// CheckSpace implements Backend.
func (m *Memory) CheckSpace(context.Context) error {
	m.store.mu.Lock()
	defer m.store.mu.Unlock()
	return m.store.checkQuota(true)
}

// Close implements Backend. The store keeps its keys.
func (m *Memory) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, timer := range m.timers {
		timer.Stop()
	}
	m.timers = nil
	// A client without a connection always reports that its context was cancelled.
	_ = m.client.Close()
}

// Watch implements Backend, for one watcher at a time.
func (m *Memory) Watch(ctx context.Context, after int64) (Changes, error) {
	return func() ([]*mvccpb.Event, error) {
		for {
			events, err := m.store.since(after)
			if len(events) > 0 || err != nil {
				after += int64(len(events))
				return events, err
			}
			select {
			case <-m.changed:
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}
	}, nil
}

func (m *Memory) notify() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// Get implements kubernetes.Interface.
func (m *Memory) Get(ctx context.Context, key string, options kubernetes.GetOptions) (kubernetes.GetResponse, error) {
	response, err := m.store.get(key, options.Revision)
	if response.KV != nil && ctx.Err() != nil {
		// etcd looks at the context only as it reads a value.
		return kubernetes.GetResponse{}, ctx.Err()
	}
	return response, err
}

// List implements kubernetes.Interface.
func (m *Memory) List(_ context.Context, prefix string, options kubernetes.ListOptions) (kubernetes.ListResponse, error) {
	return m.store.list(cmp.Or(options.Continue, prefix), clientv3.GetPrefixRangeEnd(prefix), options.Revision, options.Limit)
}

// Count implements kubernetes.Interface.
func (m *Memory) Count(ctx context.Context, prefix string, _ kubernetes.CountOptions) (int64, error) {
	list, err := m.List(ctx, prefix, kubernetes.ListOptions{Limit: 1})
	return list.Count, err
}

// OptimisticPut implements kubernetes.Interface. It keeps value, which the caller must not change.
func (m *Memory) OptimisticPut(_ context.Context, key string, value []byte, revision int64, options kubernetes.PutOptions) (kubernetes.PutResponse, error) {
	if len(key)+len(value) > embed.DefaultMaxRequestBytes {
		return kubernetes.PutResponse{}, rpctypes.ErrRequestTooLarge
	}
	defer m.notify()
	return m.store.write(key, revision, &mvccpb.Event{Type: mvccpb.PUT, Kv: &mvccpb.KeyValue{Value: value, Lease: int64(options.LeaseID)}})
}

// OptimisticDelete implements kubernetes.Interface.
func (m *Memory) OptimisticDelete(_ context.Context, key string, revision int64, _ kubernetes.DeleteOptions) (kubernetes.DeleteResponse, error) {
	defer m.notify()
	response, err := m.store.write(key, revision, &mvccpb.Event{Type: mvccpb.DELETE, Kv: &mvccpb.KeyValue{}})
	return kubernetes.DeleteResponse(response), err
}

func (m *Memory) expireAt(id clientv3.LeaseID, expiry time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timers == nil {
		return
	}
	m.timers[id] = time.AfterFunc(time.Until(expiry), func() {
		m.store.revoke(id)
		m.notify()
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.timers, id)
	})
}

// memoryLeases has the only method of clientv3.Lease that the API server's storage calls.
type memoryLeases struct {
	clientv3.Lease
	memory *Memory
}

func (l memoryLeases) Grant(_ context.Context, seconds int64) (*clientv3.LeaseGrantResponse, error) {
	expiry := time.Now().Add(time.Duration(seconds) * time.Second)
	id := l.memory.store.grant(expiry)
	l.memory.expireAt(id, expiry)
	return &clientv3.LeaseGrantResponse{ID: id, TTL: seconds}, nil
}

func (memoryLeases) Close() error { return nil }

// memoryKV has the methods of clientv3.KV that the API server's storage and the hub call.
type memoryKV struct {
	clientv3.KV
	store *Store
}

func (kv memoryKV) Get(_ context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	op := clientv3.OpGet(key, options...)
	list, err := kv.store.list(key, cmp.Or(string(op.RangeBytes()), key+"\x00"), op.Rev(), op.Limit())
	return &clientv3.GetResponse{Header: &pb.ResponseHeader{Revision: list.Revision}, Kvs: list.Kvs, Count: list.Count}, err
}

// GetStream makes the library fall back to Get.
func (memoryKV) GetStream(context.Context, string, ...clientv3.OpOption) (clientv3.GetStreamChan, error) {
	return nil, status.Error(codes.Unimplemented, "the store in memory has no range streams")
}

func (kv memoryKV) Compact(_ context.Context, revision int64, _ ...clientv3.CompactOption) (*clientv3.CompactResponse, error) {
	return &clientv3.CompactResponse{}, kv.store.compact(revision)
}
