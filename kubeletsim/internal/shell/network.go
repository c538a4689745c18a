package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/minicp-dev/minicp/internal/memnet"
	"github.com/minicp-dev/minicp/internal/podnet"
	"github.com/minicp-dev/minicp/kubeletsim/internal/thread"
)

// note ends a process with Assume if a failure on the network says nothing about a real cluster.
func (j *job) note(err error, target string) error {
	if j.Assume && errors.Is(err, podnet.ErrNoProgram) {
		j.abort(lacks("a program that answers at %s", target))
	} else if j.Assume && errors.Is(err, podnet.ErrOutside) {
		j.abort(lacks("a way to %s, which is outside the cluster", target))
	}
	return err
}

func (j *job) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := j.Net.Dial(ctx, network, address)
	return conn, j.note(err, address)
}

// awaited is a reader on the network.
type awaited struct {
	thread *thread.Thread
	reader io.Reader
}

func (a awaited) Read(into []byte) (n int, err error) {
	a.thread.Await(networkSettleTimeout, func() { n, err = a.reader.Read(into) })
	return n, err
}

func nc(c *call) error {
	given, err := c.options("zvutlnkNw:p:q:s:4")
	if err != nil {
		return err
	}
	maxSilence, err := parseSeconds(cmp.Or(given.value('w'), "0"))
	if err != nil {
		return err
	} else if given.has('l') {
		return c.ncListen(given)
	} else if err := c.need(2); err != nil {
		return err
	}
	network := "tcp"
	if given.has('u') {
		network = "udp"
	}
	conn, err := c.dial(c.ctx, network, net.JoinHostPort(c.args[0], c.args[1]))
	if err != nil && !given.has('v') && given.has('z') {
		return exitCode(1)
	} else if err != nil {
		return err
	}
	if given.has('v') {
		_, _ = fmt.Fprintf(c.err, "Connection to %s %s port [%s/*] succeeded!\n", c.args[0], c.args[1], network)
	}
	if given.has('z') {
		return conn.Close()
	}
	return c.converse(conn, maxSilence)
}

func (c *call) ncListen(given given) error {
	if given.has('u') || !given.has('p') && len(c.args) == 0 {
		return lacks("nc -l without a TCP port")
	} else if !given.has('p') {
		given['p'] = c.args
	}
	listener, err := c.Listen("tcp", ":"+given.value('p'))
	if err != nil {
		return err
	}
	defer listener.Close()
	defer context.AfterFunc(c.ctx, func() { _ = listener.Close() })()
	for {
		var conn net.Conn
		if thread.From(c.ctx).Await(0, func() { conn, err = listener.Accept() }); err != nil {
			return err
		} else if err := c.converse(conn, 0); err != nil || !given.has('k') {
			return err
		}
	}
}

// converse sends standard input, and prints what comes back until the other end closes or has been silent for too long.
func (c *call) converse(conn net.Conn, maxSilence time.Duration) error {
	defer conn.Close()
	sub := c.subshell()
	sender, err := c.spawn(c.ctx, sub, func(ctx context.Context) error {
		_, err := io.Copy(counted{stream{writer: Remote{conn}}, c.job, ctx}, sub.reader(ctx, 0))
		if stream, ok := conn.(memnet.HalfCloser); ok {
			_ = stream.CloseWrite()
		}
		return err
	}, func() {})
	if err != nil {
		return err
	}
	defer sender.cancel()
	for buffer := make([]byte, 64<<10); ; {
		ctx, cancel := c.WithTimeout(c.ctx, maxSilence)
		unlink := context.AfterFunc(ctx, func() { _ = conn.Close() })
		n, err := awaited{thread.From(ctx), conn}.Read(buffer)
		unlink()
		cancel()
		if _, failure := c.out.Write(buffer[:n]); failure != nil {
			return failure
		} else if errors.Is(err, io.EOF) && c.fds[0].pipe != c.Input {
			// The other end may still be reading.
			_, err = sender.wait(c.ctx, nil)
			return err
		} else if err != nil {
			return nil
		}
	}
}

func nslookup(c *call) error {
	kind := "A"
	c.args = slices.DeleteFunc(slices.Clone(c.args), func(arg string) bool {
		if name, value, _ := strings.Cut(arg, "="); name == "-type" || name == "-q" {
			kind = strings.ToUpper(value)
		}
		return strings.HasPrefix(arg, "-")
	})
	if err := c.need(1); err != nil {
		return err
	}
	name, server := c.args[0], strings.Join(c.Net.DNS().Nameservers, " ")
	if reverse, isAddress := reverseName(name); isAddress {
		name, kind = reverse, "PTR"
	}
	records, err := c.Net.Query(name, kind, true)
	if c.report(c.printf("Server:\t\t%s\nAddress:\t%[1]s#53\n\n", server)); c.note(err, name) != nil && records == nil {
		return cmp.Or[error](c.printf("** server can't find %s: NXDOMAIN\n", name), exitCode(1))
	}
	for _, r := range records {
		format := map[string]string{"A": "Name:\t%s\nAddress: %s\n", "CNAME": "%s\tcanonical name = %s\n", "SRV": "%s\tservice = %s\n", "PTR": "%s\tname = %s\n"}[r.Type]
		c.report(c.printf(format, r.Name, r.Value))
	}
	return nil
}

func reverseName(text string) (name string, isAddress bool) {
	_, err := netip.ParseAddr(text)
	octets := strings.Split(text, ".")
	slices.Reverse(octets)
	return strings.Join(octets, ".") + ".in-addr.arpa.", err == nil
}

// dig prints only the answer section.
func dig(c *call) error {
	var (
		name, kind = "", "A"
		flags      []string
	)
	for _, arg := range c.args {
		switch upper := strings.ToUpper(arg); {
		case strings.HasPrefix(arg, "+") || arg == "-x" || arg == "-t":
			flags = append(flags, arg)
		case slices.Contains([]string{"A", "AAAA", "SRV", "PTR", "CNAME"}, upper):
			kind = upper
		case name != "" || strings.HasPrefix(arg, "-") || strings.HasPrefix(arg, "@"):
			return lacks("dig %s", arg)
		default:
			name = arg
		}
	}
	if slices.Contains(flags, "-x") {
		name, _ = reverseName(name)
		kind = "PTR"
	}
	records, err := c.Net.Query(name, kind, slices.Contains(flags, "+search"))
	if records == nil {
		_ = c.note(err, name)
	}
	for _, r := range records {
		if slices.Contains(flags, "+short") {
			c.report(c.printf("%s\n", r.Value))
		} else {
			c.report(c.printf("%s.\t30\tIN\t%s\t%s\n", r.Name, r.Type, r.Value))
		}
	}
	return nil
}

func getent(c *call) error {
	if len(c.args) != 2 || c.args[0] != "hosts" && c.args[0] != "ahosts" {
		return lacks("getent %s", strings.Join(c.args, " "))
	}
	addresses, err := c.Net.LookupHost(c.args[1])
	if c.note(err, c.args[1]) != nil {
		return exitCode(2)
	}
	for _, address := range addresses {
		c.report(c.printf("%-15s %s\n", address, c.args[1]))
	}
	return nil
}
