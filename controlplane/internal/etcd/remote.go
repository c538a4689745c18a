package etcd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"

	"github.com/minicp-dev/minicp/controlplane/internal/process"
)

// connectTimeout is how long an etcd cluster may take to answer at start.
const connectTimeout = 10 * time.Second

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

// Client implements Backend.
func (r *Remote) Client() *kubernetes.Client { return r.client }

// Private implements Backend.
func (r *Remote) Private() bool { return false }

// Watch implements Backend. The client resumes it by itself when a member is lost.
func (r *Remote) Watch(ctx context.Context, after int64) (Changes, error) {
	responses := r.client.Watch(ctx, "", clientv3.WithPrefix(), clientv3.WithRev(after+1))
	return func() ([]*mvccpb.Event, error) {
		response, open := <-responses
		if !open {
			return nil, errors.Join(errors.New("etcd closed the watch"), ctx.Err())
		}
		return response.Events, response.Err()
	}, nil
}

// Close implements Backend.
func (r *Remote) Close() { _ = r.client.Close() }
