package main

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"k8s.io/client-go/util/cert"
)

// startEtcd runs three members, which serve clients over TLS with the certificate that it returns.
func startEtcd(t *testing.T) (members []*embed.Etcd, certFile string) {
	folder := t.TempDir()
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	certFile, keyFile := filepath.Join(folder, "cert"), filepath.Join(folder, "key")
	if err != nil || os.WriteFile(certFile, certificate, 0o600) != nil || os.WriteFile(keyFile, key, 0o600) != nil {
		t.Fatal("no certificate:", err)
	}
	peers, named := freePorts(t, 3), []string{}
	for i, peer := range peers {
		named = append(named, fmt.Sprintf("m%d=http://%s", i, peer))
	}
	for i, peer := range peers {
		config := embed.NewConfig()
		config.Name, config.InitialCluster, config.UnsafeNoFsync = fmt.Sprint("m", i), strings.Join(named, ","), true
		config.Dir, config.ZapLoggerBuilder = filepath.Join(folder, config.Name), embed.NewZapLoggerBuilder(zap.NewNop())
		config.ListenPeerUrls, config.ListenClientUrls = []url.URL{{Scheme: "http", Host: peer}}, []url.URL{{Scheme: "https", Host: "127.0.0.1:0"}}
		config.AdvertisePeerUrls, config.AdvertiseClientUrls = config.ListenPeerUrls, config.ListenClientUrls
		config.ClientTLSInfo, config.EnableGRPCGateway = transport.TLSInfo{CertFile: certFile, KeyFile: keyFile}, false
		members = append(members, must(embed.StartEtcd(config))(t))
	}
	return members, certFile
}

func TestAnExternalEtcdLosesItsLeaderUnderLoad(t *testing.T) {
	// Not parallel, so that no other test takes the members' ports before they do.
	members, certFile := startEtcd(t)
	var (
		urls  []string
		kills []func()
	)
	for _, member := range members {
		// A hard stop hands the leadership to nobody.
		kills = append(kills, sync.OnceFunc(func() {
			member.Server.HardStop()
			member.Close()
		}))
		t.Cleanup(kills[len(kills)-1])
		<-member.Server.ReadyNotify()
		urls = append(urls, "https://"+member.Clients[0].Addr().String())
	}
	folder := t.TempDir()
	p := launch(t, folder, "--etcd-servers", strings.Join(urls, ","), "--etcd-cafile", certFile, "-f", "testdata/soak.yaml")
	client, written := p.ready(), &ledger{services: map[string]string{}}
	leader := slices.IndexFunc(members, func(m *embed.Etcd) bool { return m.Server.Leader() == m.Server.MemberID() })
	written.write(t, client, 30, kills[max(leader, 0)])

	eventually(t, func() string {
		if err := setImage(t, client, "web:2"); err != nil {
			return err.Error()
		}
		return ""
	})
	written.check(t, client)
	converged(t, client, "web:2", 3)

	p.kill()
	alone := launch(t, folder)
	if err := alone.Wait(); err == nil || !strings.Contains(alone.stderr.String(), "external etcd") {
		t.Errorf("without its etcd it ended with %v and %q", err, alone.stderr.String())
	}
}

func freePorts(t *testing.T, n int) (addresses []string) {
	for range n {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
		defer func() { _ = listener.Close() }()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}
