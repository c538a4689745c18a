package cli

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
)

// startEtcd runs three members, which serve clients over TLS with the certificate that it returns.
func startEtcd(t *testing.T) (members []*embed.Etcd, certFile string) {
	dir := t.TempDir()
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	certFile, keyFile := filepath.Join(dir, "cert"), filepath.Join(dir, "key")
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
		config.Dir, config.ZapLoggerBuilder = filepath.Join(dir, config.Name), embed.NewZapLoggerBuilder(zap.NewNop())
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
		// A hard stop does not transfer the leadership.
		kills = append(kills, sync.OnceFunc(func() {
			member.Server.HardStop()
			member.Close()
		}))
		t.Cleanup(kills[len(kills)-1])
		<-member.Server.ReadyNotify()
		urls = append(urls, "https://"+member.Clients[0].Addr().String())
	}
	dir := t.TempDir()
	p := launch(t, dir, "--etcd-servers", strings.Join(urls, ","), "--etcd-cafile", certFile, "-f", "testdata/soak.yaml")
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
	alone := launch(t, dir, "--reset-setup")
	if err := alone.Wait(); err == nil || !strings.Contains(alone.stderr.String(), "external etcd") {
		t.Errorf("without its etcd it ended with %v and %q", err, alone.stderr.String())
	}
}

func TestAnExternalEtcdHasEachMemberCutOffInTurn(t *testing.T) {
	members, certFile := startEtcd(t)
	var urls []string
	for _, member := range members {
		t.Cleanup(func() {
			member.Server.HardStop()
			member.Close()
		})
		<-member.Server.ReadyNotify()
		urls = append(urls, "https://"+member.Clients[0].Addr().String())
	}
	flags, direct := []string{"--etcd-servers", strings.Join(urls, ","), "--etcd-cafile", certFile}, v3client.New(members[0].Server)
	defer func() { _ = direct.Close() }()

	// First it is another cluster's.
	before := must(direct.Put(t.Context(), "/registry/namespaces/default", ""))(t).Header.Revision
	rejected := launch(t, t.TempDir(), flags...)
	if err := rejected.Wait(); err == nil || !strings.Contains(rejected.stderr.String(), "another Kubernetes cluster's keys") {
		t.Errorf("on another cluster's etcd it ended with %v and %q", err, rejected.stderr.String())
	}
	if after := must(direct.Delete(t.Context(), "/registry/namespaces/default"))(t).Header.Revision; after != before+1 {
		t.Errorf("it made %d writes to another cluster's etcd", after-before-1)
	}

	configMaps := launch(t, t.TempDir(), flags...).ready().CoreV1().ConfigMaps("kube-public")
	w := must(configMaps.Watch(t.Context(), metav1.ListOptions{LabelSelector: "test"}))(t)
	defer w.Stop()
	for i, cut := range members {
		links := func(change func(*etcdserver.EtcdServer, types.ID)) {
			for _, peer := range members {
				if peer != cut {
					change(cut.Server, peer.Server.MemberID())
					change(peer.Server, cut.Server.MemberID())
				}
			}
		}
		// A write that is forwarded to a leader who is then lost has no known outcome, so wait for the election.
		hasLeader := func(want bool) func() string {
			return func() string {
				for _, member := range members {
					leader := member.Server.Leader()
					if (leader != 0) != (want || member != cut) || !want && leader == cut.Server.MemberID() {
						return fmt.Sprintf("member %s has the leader %s", member.Server.MemberID(), leader)
					}
				}
				return ""
			}
		}
		links((*etcdserver.EtcdServer).CutPeer)
		eventually(t, hasLeader(false))
		for n := range len(members) {
			name := fmt.Sprintf("cut-%d-%d", i, n)
			must(configMaps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"test": ""}}}, metav1.CreateOptions{}))(t)
			must(configMaps.List(t.Context(), metav1.ListOptions{}))(t)
			if seen, ok := (<-w.ResultChan()).Object.(*corev1.ConfigMap); !ok || seen.Name != name {
				t.Fatalf("the watch got %v, want %s", seen, name)
			}
		}
		links((*etcdserver.EtcdServer).MendPeer)
		eventually(t, hasLeader(true))
	}
}

// freePorts returns addresses that no connection takes before their members do.
func freePorts(t *testing.T, n int) (addresses []string) {
	for len(addresses) < n {
		port := lastingPort("127.0.0.1")
		if port == 0 {
			t.Fatal("no port is free")
		}
		if address := fmt.Sprint("127.0.0.1:", port); !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
