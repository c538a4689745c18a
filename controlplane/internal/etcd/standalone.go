package etcd

import (
	"context"
	"errors"
	"flag"
	"net/url"
	"strings"

	"github.com/go-logr/logr"
	"go.etcd.io/etcd/server/v3/embed"

	"github.com/minicp-dev/minicp/controlplane/internal/process"
)

// Standalone is etcd as a program of its own, for clients to connect to.
type Standalone struct{ config *embed.Config }

// NewStandalone adds etcd's flags to a set.
func NewStandalone(flags *flag.FlagSet) Standalone {
	config, own := embed.NewConfig(), flag.NewFlagSet("", flag.ContinueOnError)
	config.AddFlags(own)
	// A single member needs no peers, and nothing else may take their default port.
	config.ListenPeerUrls = nil
	lists := map[string]*[]url.URL{
		"listen-client-urls": &config.ListenClientUrls, "advertise-client-urls": &config.AdvertiseClientUrls,
		"listen-peer-urls": &config.ListenPeerUrls, "initial-advertise-peer-urls": &config.AdvertisePeerUrls,
	}
	own.VisitAll(func(f *flag.Flag) {
		list := lists[f.Name]
		if list == nil {
			flags.Var(f.Value, f.Name, f.Usage)
			return
		}
		flags.Func(f.Name, f.Usage, func(text string) error {
			*list = nil
			for word := range strings.SplitSeq(text, ",") {
				parsed, err := url.Parse(word)
				if err != nil {
					return err
				}
				*list = append(*list, *parsed)
			}
			return nil
		})
	})
	return Standalone{config}
}

// Run serves until ctx ends. Call it once the flags are parsed.
func (s Standalone) Run(ctx context.Context, log logr.Logger) error {
	process.Prepare()
	s.config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(newLogger(log))
	if s.config.InitialCluster == embed.NewConfig().InitialCluster {
		s.config.InitialCluster = s.config.InitialClusterFromName(s.config.Name)
	}
	etcd, err := embed.StartEtcd(s.config)
	if err != nil {
		return err
	}
	defer etcd.Close()
	if len(etcd.Server.Cluster().Members()) <= 1 {
		if err := elect(ctx, etcd); err != nil && ctx.Err() == nil {
			return err
		}
	}
	select {
	case <-ctx.Done():
		// Close would give each open watch seven seconds.
		etcd.Server.HardStop()
		return nil
	case err := <-etcd.Err():
		return err
	case <-etcd.Server.StopNotify():
		return errors.New("etcd stopped")
	}
}
