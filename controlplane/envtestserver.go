package controlplane

import (
	"context"
	"crypto"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"k8s.io/client-go/util/keyutil"

	"github.com/minicp-dev/minicp/controlplane/internal/admit"
)

// envtestOverrides are the keys and settings that envtest supplies.
type envtestOverrides struct {
	serving      *tls.Certificate
	servingPEM   []byte
	clientCAs    []byte
	issuer       string
	tokenKey     crypto.Signer
	serviceRange netip.Prefix
	allowAll     bool
}

type apiServerFlags struct {
	version                                   versionFlags
	config                                    Config
	servers, modes, enabled, disabled, issuer []string
	certDir, certFile, keyFile, clientCAFile  string
	tokenKeyFile, serviceRange                string
	privileged                                bool
}

func (f *apiServerFlags) addTo(flags *flag.FlagSet) {
	list := func(into *[]string, name, usage string) {
		flags.Func(name, usage, func(text string) error {
			*into = append(*into, strings.FieldsFunc(text, func(r rune) bool { return r == ',' })...)
			return nil
		})
	}
	list(&f.servers, "etcd-servers", "etcd's client URLs")
	list(&f.modes, "authorization-mode", "RBAC or AlwaysAllow")
	list(&f.enabled, "enable-admission-plugins", "admission plugins that must be on")
	list(&f.disabled, "disable-admission-plugins", "admission plugins to leave out")
	list(&f.issuer, "service-account-issuer", "the issuer of service account tokens")
	f.version.addTo(list)
	flags.StringVar(&f.config.Etcd.CAFile, "etcd-cafile", "", "the CA of etcd's certificate")
	flags.StringVar(&f.config.Etcd.CertFile, "etcd-certfile", "", "the client certificate for etcd")
	flags.StringVar(&f.config.Etcd.KeyFile, "etcd-keyfile", "", "the key of that certificate")
	flags.StringVar(&f.config.BindAddress, "bind-address", "127.0.0.1", "the address to listen on")
	flags.IntVar(&f.config.Port, "secure-port", 6443, "the port to listen on")
	flags.StringVar(&f.certDir, "cert-dir", "", "the directory with apiserver.crt and apiserver.key")
	flags.StringVar(&f.certFile, "tls-cert-file", "", "the server's certificate, instead of that in the cert dir")
	flags.StringVar(&f.keyFile, "tls-private-key-file", "", "the key of that certificate")
	flags.StringVar(&f.clientCAFile, "client-ca-file", "", "the CAs of clients' certificates")
	flags.StringVar(&f.tokenKeyFile, "service-account-signing-key-file", "", "the key that signs tokens")
	flags.String("service-account-key-file", "", "accepted; tokens are checked with the signing key's public half")
	flags.StringVar(&f.serviceRange, "service-cluster-ip-range", "10.0.0.0/24", "the range of Services' addresses")
	flags.BoolVar(&f.privileged, "allow-privileged", true, "accepted; privileged containers are always allowed")
	flags.StringVar(&f.config.AuditLog, "audit-log-path", "", "append an audit log to this file")
	flags.StringVar(&f.config.AuditPolicy, "audit-policy-file", "", "what to audit")
}

func (p EnvtestProgram) serveAPI(ctx context.Context, f apiServerFlags) error {
	config, err := p.selectComponents(f.config)
	if err != nil {
		return err
	}
	if config.Log, config.Etcd.Servers = p.Log, f.servers; len(f.servers) == 0 {
		return errors.New("--etcd-servers is required")
	}
	for _, name := range f.enabled {
		if admit.CheckNames([]string{name}) != nil {
			p.warn("admission plugin %q is not supported, and stays off", name)
		}
	}
	config.DisableAdmissionPlugins = slices.DeleteFunc(f.disabled, func(name string) bool { return admit.CheckNames([]string{name}) != nil })
	if !slices.Contains(f.enabled, "NodeRestriction") {
		// kubeadm switches it on, but kube-apiserver alone does not.
		config.DisableAdmissionPlugins = append(config.DisableAdmissionPlugins, "NodeRestriction")
	}
	for _, mode := range f.modes {
		if mode != "RBAC" && mode != "Node" && mode != "AlwaysAllow" {
			p.warn("authorization mode %q is not supported, and is ignored", mode)
		}
	}
	if !f.privileged {
		p.warn(`"--allow-privileged=false" is not supported, and is ignored`)
	}
	f.version.apply(&config, p.warn)
	if config.overrides, err = f.load(); err != nil {
		return err
	}
	cluster, err := Start(ctx, config)
	if err != nil && ctx.Err() == nil {
		return err
	} else if err != nil {
		return nil
	}
	<-ctx.Done()
	return cluster.Close()
}

// selectComponents enables only what the environment asks for, because envtest suites assume that no controller runs.
func (p EnvtestProgram) selectComponents(config Config) (Config, error) {
	config.Controllers, config.Nodes = []string{"-*"}, NoNodes
	if p.Controllers != "" {
		config.Controllers = strings.Split(p.Controllers, ",")
	}
	if p.Nodes == "" || p.Nodes == "0" {
		return config, nil
	}
	var err error
	if config.Nodes, err = strconv.Atoi(p.Nodes); err != nil || config.Nodes < 0 {
		return config, fmt.Errorf("MINICP_NODES is %q: set it to a number of nodes", p.Nodes)
	}
	if slices.ContainsFunc(config.Controllers, func(name string) bool { return name == "-*" || !strings.HasPrefix(name, "-") }) {
		config.Controllers = append(config.Controllers, kubeletName, schedulerName)
	}
	return config, nil
}

func (f apiServerFlags) load() (given envtestOverrides, err error) {
	given.allowAll = slices.Contains(f.modes, "AlwaysAllow")
	if len(f.issuer) > 0 {
		given.issuer = f.issuer[0]
	}
	first, _, _ := strings.Cut(f.serviceRange, ",")
	if given.serviceRange, err = netip.ParsePrefix(first); err != nil {
		return given, fmt.Errorf("--service-cluster-ip-range: %w", err)
	}
	if f.certFile == "" {
		f.certFile, f.keyFile = filepath.Join(f.certDir, "apiserver.crt"), filepath.Join(f.certDir, "apiserver.key")
	}
	serving, err := tls.LoadX509KeyPair(f.certFile, f.keyFile)
	if err == nil {
		given.serving = &serving
		given.servingPEM, err = os.ReadFile(f.certFile)
	}
	if err != nil {
		return given, fmt.Errorf("the server's certificate: %w", err)
	}
	if f.clientCAFile != "" {
		if given.clientCAs, err = os.ReadFile(f.clientCAFile); err != nil {
			return given, fmt.Errorf("--client-ca-file: %w", err)
		}
	}
	if f.tokenKeyFile != "" {
		key, err := keyutil.PrivateKeyFromFile(f.tokenKeyFile)
		if err != nil {
			return given, fmt.Errorf("--service-account-signing-key-file: %w", err)
		}
		given.tokenKey = key.(crypto.Signer)
	}
	return given, nil
}
