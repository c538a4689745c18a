package standins

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/minicp-dev/minicp/kubeletsim/program"
)

// call is one run of an agnhost subcommand: the container's own process, or a command in it.
type call struct {
	*program.Container
	flags *pflag.FlagSet
}

// subcommand declares its flags, and returns what runs once they are parsed.
type subcommand func(c call) func(ctx context.Context) error

var subcommands = map[string]subcommand{
	"connect": connect, "crd-conversion-webhook": conversionWebhook, "dns-server-list": resolverSetting("nameserver"),
	"dns-suffix": resolverSetting("search"), "entrypoint-tester": entrypointTester, "etc-hosts": etcHosts,
	"grpc-health-checking": grpcHealth, "guestbook": guestbook, "liveness": liveness, "logs-generator": logsGenerator,
	"mounttest": mountTest, "netexec": netexec, "nettest": netTest, "pause": pause, "porter": porter,
	"serve-hostname": serveHostname, "test-webserver": testWebserver,
	"webhook": admissionWebhook,
}

// localhostPair is the certificate that the image has for its TLS servers. An RSA key would take so long that the first
// container's clients could come before it listens.
var localhostPair = sync.OnceValues(func() (certificatePEM, keyPEM []byte) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), cryptorand.Reader)
	utilruntime.Must(err)
	certificate, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: "localhost"}, key)
	utilruntime.Must(err)
	certificatePEM, err = certutil.EncodeCertificates(certificate)
	utilruntime.Must(err)
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	utilruntime.Must(err)
	return certificatePEM, keyPEM
})

const localhostCertificate, localhostKey = "/localhost.crt", "/localhost.key"

func agnhost(ctx context.Context, c *program.Container) error {
	certificate, key := localhostPair()
	unpack(c, localhostCertificate, string(certificate))
	unpack(c, localhostKey, string(key))
	binary := func(ctx context.Context, p *program.Process) error {
		as := *c
		as.Process = *p
		return runSubcommand(ctx, &as)
	}
	c.HandleExec("agnhost", binary)
	c.HandleExec("agnhost-2", binary)
	process := c.Process
	switch {
	case len(c.Command) > 0:
		process.Args = slices.Concat(c.Command, c.Args)
	case len(c.Args) > 0:
		process.Args = append([]string{"/agnhost"}, c.Args...)
	default:
		process.Args = []string{"/agnhost", "pause"}
	}
	if strings.HasPrefix(path.Base(process.Args[0]), "agnhost") {
		return binary(ctx, &process)
	}
	return c.Exec(ctx, process)
}

func runSubcommand(ctx context.Context, c *program.Container) error {
	if len(c.Args) < 2 || subcommands[c.Args[1]] == nil {
		return fmt.Errorf("%v: the stand-in for agnhost has only %v", c.Args, slices.Sorted(maps.Keys(subcommands)))
	}
	flags := pflag.NewFlagSet(c.Args[1], pflag.ContinueOnError)
	flags.SetOutput(c.Stderr)
	flags.SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	flags.IntP("v", "v", 0, "has no effect")
	run := subcommands[c.Args[1]](call{c, flags})
	if err := flags.Parse(c.Args[2:]); err != nil {
		return err
	}
	return run(ctx)
}

func (c call) hostname() string {
	// Every container has this file.
	name, _ := c.FS().ReadFile("/etc/hostname")
	return strings.TrimSpace(string(name))
}

func pause(c call) func(context.Context) error {
	return func(ctx context.Context) error {
		printf(c.Stdout, "Paused\n")
		return untilStopped(ctx)
	}
}

func entrypointTester(c call) func(context.Context) error {
	return func(context.Context) error {
		printf(c.Stdout, "%v\n", c.Args)
		return nil
	}
}

func etcHosts(c call) func(context.Context) error {
	return func(context.Context) error {
		hosts, err := c.FS().ReadFile("/etc/hosts")
		printf(c.Stdout, "%s", hosts)
		return err
	}
}

// resolverSetting prints the values that resolv.conf has for a keyword.
func resolverSetting(keyword string) subcommand {
	return func(c call) func(context.Context) error {
		return func(context.Context) error {
			file, err := c.FS().ReadFile("/etc/resolv.conf")
			var values []string
			for line := range strings.Lines(string(file)) {
				if words := strings.Fields(line); len(words) > 0 && words[0] == keyword {
					values = append(values, words[1:]...)
				}
			}
			printf(c.Stdout, "%s\n", strings.Join(values, ","))
			return err
		}
	}
}

func logsGenerator(c call) func(context.Context) error {
	total, duration := c.flags.IntP("log-lines-total", "t", 0, ""), c.flags.DurationP("run-duration", "d", 0, "")
	return func(ctx context.Context) error {
		for line := range *total {
			namespace := []string{"kube-system", "default", "kube-public"}[line%3]
			printf(c.Stdout, "%s %d GET /api/v1/namespaces/%s/endpoints/%s %d\n", c.Now().UTC().Format(time.RFC3339), line, namespace, utilrand.String(8), utilrand.IntnRange(200, 600))
			if err := c.Sleep(ctx, *duration/time.Duration(*total)); err != nil {
				return err
			}
		}
		return nil
	}
}

func connect(c call) func(context.Context) error {
	timeout, protocol := c.flags.Duration("timeout", time.Minute, ""), c.flags.String("protocol", "tcp", "")
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, *timeout)
		defer cancel()
		conn, err := c.Dial(ctx, *protocol, c.flags.Arg(0))
		switch _, unresolved := errors.AsType[*net.DNSError](err); {
		case err == nil:
			return conn.Close()
		case unresolved:
			return fmt.Errorf("DNS: %w", err)
		case errors.Is(err, syscall.ECONNREFUSED):
			return errors.New("REFUSED")
		case errors.Is(err, context.DeadlineExceeded):
			return errors.New("TIMEOUT")
		}
		return fmt.Errorf("OTHER: %w", err)
	}
}
