// Package harness carries the options that only cptest and twin may give to controlplane.Start, in its context.
package harness

import (
	"context"
	"net"
	"time"

	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/memnet"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/scheduler"
)

// Options change how a cluster is wired. The zero value changes nothing.
type Options struct {
	// Bubble, if set, is the network of a cluster that runs in a synctest bubble.
	Bubble *memnet.Loopback
	// Dial, if set, opens the connections to webhooks and extension servers.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Store, if set, holds the objects. A cluster without a data dir makes an empty one otherwise.
	Store *etcd.Store
	// From, if set, is the rest of the state of the cluster that Store was cloned from.
	From *State
	// SaveTo, if set, gets that state when the cluster is closed.
	SaveTo *State
	// Observe, if set, sees each authorized request for a resource that comes over a connection. An error rejects it.
	Observe func(user string, info *request.RequestInfo) error
	// Simulation, if set, makes the cluster one that answers a question. It opens no socket, has no users and runs no script.
	Simulation *Simulation
}

// Simulation is what package twin asks of a cluster, and gets from it.
type Simulation struct {
	// Origin takes the place of wall time, so the clock moves only when it is advanced.
	Origin time.Time
	// Epoch must differ from that of each cluster whose objects this one has. See seed.New.
	Epoch int64
	// Paused keeps the scheduler from scheduling. It still explains.
	Paused bool
	// EndlessJobs keeps the pods of Jobs running.
	EndlessJobs bool
	// KeepEvent picks the events that are recorded.
	KeepEvent func(recorder.Event) bool

	// Start sets these. Env acts as the API server itself.
	Env       component.Env
	Scheduler *scheduler.Scheduler
}

// State is what a cluster has besides its objects.
type State struct {
	// Files are the keys and markers in the data dir, by name.
	Files      map[string][]byte
	Offset     time.Duration
	ProbeState []byte
}

type key struct{}

// NewContext returns a context for controlplane.Start.
func NewContext(ctx context.Context, options Options) context.Context {
	return context.WithValue(ctx, key{}, options)
}

// From returns the options in a context.
func From(ctx context.Context) Options {
	options, _ := ctx.Value(key{}).(Options)
	return options
}
