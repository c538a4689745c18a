package etcd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-logr/logr"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"google.golang.org/grpc"

	"github.com/minicp-dev/minicp/controlplane/internal/process"
)

// connectTimeout is how long an etcd cluster may take to answer at start.
const connectTimeout = 10 * time.Second

// electionTime is how long the members may take to elect a leader.
const electionTime = 3 * time.Second

// Servers is an etcd cluster that runs elsewhere.
type Servers struct {
	URLs                      []string
	CAFile, CertFile, KeyFile string
}

// Remote is a connection to one.
type Remote struct{ client *kubernetes.Client }

// Connect returns once the cluster has answered.
func Connect(ctx context.Context, servers Servers, log logr.Logger) (*Remote, error) {
	config := clientv3.Config{
		Endpoints: servers.URLs, Logger: newLogger(log), MaxCallSendMsgSize: 2 * process.MaxRequestBytes,
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 5 * time.Second,
		DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(requireLeader)},
	}
	var err error
	if servers.CAFile != "" || servers.CertFile != "" || servers.KeyFile != "" {
		if config.TLS, err = (transport.TLSInfo{TrustedCAFile: servers.CAFile, CertFile: servers.CertFile, KeyFile: servers.KeyFile}).ClientConfig(); err != nil {
			return nil, fmt.Errorf("etcd's TLS files: %w", err)
		}
	}
	client, err := kubernetes.New(config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if _, err := client.Kubernetes.Get(ctx, "/", kubernetes.GetOptions{}); err != nil {
		_ = client.Close()
		return nil, fmt.Errorf("etcd at %s does not answer (%w): check its address and TLS files", strings.Join(servers.URLs, ","), err)
	}
	return &Remote{client}, nil
}

// requireLeader keeps requests away from a member that is cut off from its peers. Such a
// member rejects a request before it proposes it, so even a write is safe to send to the next.
func requireLeader(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	ctx = clientv3.WithRequireLeader(ctx)
	for pause := time.Millisecond; ; pause *= 2 {
		err := invoke(ctx, method, request, reply, conn, options...)
		if !errors.Is(rpctypes.Error(err), rpctypes.ErrNoLeader) || pause > electionTime {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}

// Client implements Backend.
func (r *Remote) Client() *kubernetes.Client { return r.client }

// Private implements Backend.
func (r *Remote) Private() bool { return false }

// Watch implements Backend. The client resumes it by itself when a member is lost. A member
// that is cut off from its peers would keep it open and silent, so it requires a leader.
func (r *Remote) Watch(ctx context.Context, after int64) (Changes, error) {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	responses := r.client.Watch(ctx, "", clientv3.WithPrefix(), clientv3.WithRev(after+1))
	return func() ([]*mvccpb.Event, error) {
		response, open := <-responses
		err := response.Err()
		if !open {
			err = errors.Join(errors.New("etcd closed the watch"), ctx.Err())
		}
		if err != nil {
			cancel()
		}
		return response.Events, err
	}, nil
}

// status is that of whichever member answers.
func (r *Remote) status(ctx context.Context) (*pb.StatusResponse, error) {
	return pb.NewMaintenanceClient(r.client.ActiveConnection()).Status(ctx, &pb.StatusRequest{})
}

// BytesInUse implements Backend.
func (r *Remote) BytesInUse(ctx context.Context) (int64, error) {
	status, err := r.status(ctx)
	return status.GetDbSizeInUse(), err
}

// CheckSpace implements Backend. It does not report an etcd that fails to answer.
func (r *Remote) CheckSpace(ctx context.Context) error {
	status, _ := r.status(ctx)
	for _, alarm := range status.GetErrors() {
		if strings.Contains(alarm, pb.AlarmType_NOSPACE.String()) {
			return fmt.Errorf("%w: compact and defragment etcd, and disarm its alarm", rpctypes.ErrNoSpace)
		}
	}
	return nil
}

// Close implements Backend.
func (r *Remote) Close() { _ = r.client.Close() }
