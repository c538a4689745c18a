package standins

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"log"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"
)

func onPort(port int) string { return ":" + strconv.Itoa(port) }

// keyPair names the files of a TLS server. With none, a server speaks plain HTTP.
type keyPair struct{ certificate, key string }

func (c call) keyPairFlags() *keyPair {
	var files keyPair
	c.flags.StringVar(&files.certificate, "tls-cert-file", "", "")
	c.flags.StringVar(&files.key, "tls-private-key-file", "", "")
	return &files
}

// serveHTTP answers requests until ctx ends.
func (c call) serveHTTP(ctx context.Context, address string, files keyPair, handler http.Handler) error {
	if files.certificate == "" {
		return c.Serve(ctx, address, handler)
	}
	certificate, err := c.FS().ReadFile(files.certificate)
	key, keyErr := c.FS().ReadFile(files.key)
	pair, pairErr := tls.X509KeyPair(certificate, key)
	if err := cmp.Or(err, keyErr, pairErr); err != nil {
		return err
	}
	listener, err := c.Listen("tcp", address)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ErrorLog: log.New(c.Stderr, "", 0), TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}}}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ServeTLS(listener, "", ""); ctx.Err() == nil {
		return err
	}
	return nil
}

// serveUDP answers each datagram until ctx ends.
func (c call) serveUDP(ctx context.Context, address string, answer func(request string, from net.Addr) string) error {
	conn, err := c.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for buffer := make([]byte, 1<<16); ; {
		n, from, closed := conn.ReadFrom(buffer)
		if closed != nil {
			return untilStopped(ctx)
		}
		// A datagram may be lost.
		_, _ = conn.WriteTo([]byte(answer(string(buffer[:n]), from)), from)
	}
}

// serveTCP greets each client and hangs up, until ctx ends.
func (c call) serveTCP(ctx context.Context, address, greeting string) error {
	listener, err := c.Listen("tcp", address)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for conn, closed := listener.Accept(); closed == nil; conn, closed = listener.Accept() {
		printf(conn, "%s", greeting)
		_ = conn.Close()
	}
	return nil
}

func serveHostname(c call) func(context.Context) error {
	tcp, udp, web := c.flags.Bool("tcp", false, ""), c.flags.Bool("udp", false, ""), c.flags.Bool("http", true, "")
	hangUp, port := c.flags.Bool("close", false, ""), c.flags.Int("port", 9376, "")
	return func(ctx context.Context) error {
		if *web && (*tcp || *udp) {
			return errors.New("--tcp and --udp need --http=false")
		} else if *web {
			return c.Serve(ctx, onPort(*port), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if *hangUp {
					w.Header().Set("Connection", "close")
				}
				printf(w, "%s", c.hostname())
			}))
		}
		servers, ctx := errgroup.WithContext(ctx)
		if *tcp {
			servers.Go(func() error { return c.serveTCP(ctx, onPort(*port), c.hostname()) })
		}
		if *udp {
			servers.Go(func() error {
				return c.serveUDP(ctx, onPort(*port), func(string, net.Addr) string { return c.hostname() })
			})
		}
		return servers.Wait()
	}
}

func testWebserver(c call) func(context.Context) error {
	port := c.flags.Int("port", 80, "")
	return func(ctx context.Context) error { return c.Serve(ctx, onPort(*port), fileServer(c.Container, "/")) }
}

var porterVariable = regexp.MustCompile(`(?s)^SERVE_(TCP_|TLS_|UDP_|)PORT_(\d+)=(.*)`)

// porter serves the value of each SERVE_PORT_N variable on port N.
func porter(c call) func(context.Context) error {
	asJSON := c.flags.Bool("json-response", false, "")
	return func(ctx context.Context) error {
		servers, ctx := errgroup.WithContext(ctx)
		for _, entry := range c.Env {
			match := porterVariable.FindStringSubmatch(entry)
			if match == nil {
				continue
			}
			protocol, address, body := match[1], ":"+match[2], match[3]
			var files keyPair
			if protocol == "TLS_" {
				files = keyPair{cmp.Or(c.Getenv("CERT_FILE"), localhostCertificate), cmp.Or(c.Getenv("KEY_FILE"), localhostKey)}
			}
			servers.Go(func() error {
				if protocol == "UDP_" {
					return c.serveUDP(ctx, address, func(string, net.Addr) string { return body })
				}
				return c.serveHTTP(ctx, address, files, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if *asJSON {
						writeJSON(w, http.StatusOK, struct{ Method, Body string }{r.Method, body})
					} else {
						printf(w, "%s", body)
					}
				}))
			})
		}
		return cmp.Or(servers.Wait(), untilStopped(ctx))
	}
}

// netTest counts who has written to it.
func netTest(c call) func(context.Context) error {
	port := c.flags.Int("port", 8080, "")
	var (
		mu    sync.Mutex
		state = struct{ Received map[string]int }{map[string]int{}}
		mux   = http.NewServeMux()
	)
	mux.HandleFunc("/write", func(w http.ResponseWriter, r *http.Request) {
		var message struct{ Source string }
		if err := json.NewDecoder(r.Body).Decode(&message); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		state.Received[message.Source]++
		writeJSON(w, http.StatusOK, struct{ Hostname string }{c.hostname()})
	})
	mux.HandleFunc("/read", func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		writeJSON(w, http.StatusOK, state)
	})
	return func(ctx context.Context) error { return c.Serve(ctx, onPort(*port), mux) }
}
