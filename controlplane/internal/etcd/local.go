package etcd

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/client/v3/kubernetes"
)

// localKV makes the hot requests straight on the server.
type localKV struct {
	kubernetes.Interface
	server pb.KVServer
	space  *space
}

// Get skips raft's read index: a single member has applied every write that it acknowledged.
func (l localKV) Get(ctx context.Context, key string, options kubernetes.GetOptions) (kubernetes.GetResponse, error) {
	response, err := l.server.Range(ctx, &pb.RangeRequest{Key: []byte(key), Revision: options.Revision, Serializable: true})
	if err != nil {
		return kubernetes.GetResponse{}, rpctypes.Error(err)
	}
	return kubernetes.GetResponse{Revision: response.Header.Revision, KV: first(response.Kvs)}, nil
}

func (l localKV) OptimisticPut(ctx context.Context, key string, value []byte, revision int64, options kubernetes.PutOptions) (kubernetes.PutResponse, error) {
	done, err := l.space.admit(ctx, len(value), revision == 0)
	if err != nil {
		return kubernetes.PutResponse{}, err
	}
	defer done()
	name := []byte(key)
	return l.ifUnchanged(ctx, name, revision, options.GetOnFailure, &pb.RequestOp{Request: &pb.RequestOp_RequestPut{
		RequestPut: &pb.PutRequest{Key: name, Value: value, Lease: int64(options.LeaseID)},
	}})
}

func (l localKV) OptimisticDelete(ctx context.Context, key string, revision int64, options kubernetes.DeleteOptions) (kubernetes.DeleteResponse, error) {
	name := []byte(key)
	response, err := l.ifUnchanged(ctx, name, revision, options.GetOnFailure, &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{
		RequestDeleteRange: &pb.DeleteRangeRequest{Key: name},
	}})
	l.space.deleted.Store(true)
	return kubernetes.DeleteResponse(response), err
}

func (l localKV) ifUnchanged(ctx context.Context, key []byte, revision int64, getOnFailure bool, then *pb.RequestOp) (kubernetes.PutResponse, error) {
	request := &pb.TxnRequest{
		Compare: []*pb.Compare{{Key: key, Target: pb.Compare_MOD, TargetUnion: &pb.Compare_ModRevision{ModRevision: revision}}},
		Success: []*pb.RequestOp{then},
	}
	if getOnFailure {
		request.Failure = []*pb.RequestOp{{Request: &pb.RequestOp_RequestRange{RequestRange: &pb.RangeRequest{Key: key}}}}
	}
	if err := ctx.Err(); err != nil {
		return kubernetes.PutResponse{}, err
	}
	// A proposal cannot be taken back, so its outcome is always waited for. etcd has a timeout of its own.
	response, err := l.server.Txn(context.Background(), request)
	if err != nil {
		return kubernetes.PutResponse{}, rpctypes.Error(err)
	}
	result := kubernetes.PutResponse{Succeeded: response.Succeeded, Revision: response.Header.Revision}
	if getOnFailure && !response.Succeeded {
		result.KV = first(response.Responses[0].GetResponseRange().Kvs)
	}
	return result, nil
}

func first(values []*mvccpb.KeyValue) *mvccpb.KeyValue {
	if len(values) == 0 {
		return nil
	}
	return values[0]
}
