package controlplane

import (
	"context"
	"net"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/simulated"
	"github.com/minicp-dev/minicp/internal/hostrun"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/memnet"
	"github.com/minicp-dev/minicp/internal/podnet"
	"github.com/minicp-dev/minicp/kubeletsim/containers"
	"github.com/minicp-dev/minicp/kubeletsim/program"
)

// Program is a Go function that stands in for images.
type Program struct {
	// Image is a pattern in which * stands for any text. One without a tag matches every tag.
	Image string
	Run   program.Func
}

// Run makes a function stand in for the images that match a pattern, also in containers that run already. A later call wins over
// an earlier one. Restart keeps the function, and calls it anew for each running container.
func (c *Cluster) Run(imagePattern string, run program.Func) error {
	if c.fleet == nil {
		return errNoKubelets
	} else if err := c.programs.Add(imagePattern, run); err != nil {
		return err
	}
	c.runtime.StartPrograms()
	return nil
}

// Dial connects to a pod, a Service or a cluster DNS name, as a pod in the default namespace would. It never opens a socket.
func (c *Cluster) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return c.DialFrom(ctx, metav1.NamespaceDefault, network, address)
}

// DialFrom is Dial with short names looked up in another namespace.
func (c *Cluster) DialFrom(ctx context.Context, namespace, network, address string) (net.Conn, error) {
	return c.runtime.Network.Outside(namespace).Dial(ctx, network, address)
}

// openRuntime gives the pods their network, and what runs in them a home.
func (c *Cluster) openRuntime() {
	c.inCluster = memnet.Listen(net.TCPAddrFromAddrPort(c.address))
	network := podnet.New(podnet.Config{Informers: c.env.Informers, Now: c.env.Clock.Now, APIServer: c.inCluster, OnChange: c.routes.Changed})
	c.runtime = containers.New(containers.Config{
		Env: c.env, Behaviors: simulated.Behaviors(c.env.Informers), Network: network, Programs: c.programs, Token: c.server.Tokens.ForPod,
	})
	c.routes.Network = network
	c.onClose(c.runtime.Close)
}

func (c *Cluster) serveHostRuns() {
	c.server.Handle(hostrun.Path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		session, err := hostrun.Accept(w, r)
		if err != nil {
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		go func() {
			select {
			case <-session.CloseChan():
			case <-ctx.Done():
			}
			cancel()
			_ = session.Close()
		}()
		query := r.URL.Query()
		if err := c.runtime.RunOnHost(ctx, kube.Key{Namespace: query.Get("namespace"), Name: query.Get("pod")}, query.Get("container"), session); err != nil {
			session.Send(hostrun.Message{Error: err.Error()})
		}
	}))
}
