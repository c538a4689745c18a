package apiserver

import (
	"context"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"github.com/minicp-dev/minicp/controlplane/internal/process"
)

// httpsServer stops at once. The stock one gives an open watch a minute.
type httpsServer struct {
	server *http.Server
	cancel context.CancelFunc
	stalls stalls

	mu sync.RWMutex
	// cluster is set to nil on close, so that it can be garbage collected. The http.Server
	// stays reachable for a long time, through the context of a watch's stopped timer.
	cluster *clusterRefs
	running sync.WaitGroup
}

// clusterRefs holds the server's references to its cluster.
type clusterRefs struct {
	handler     http.Handler
	certificate func() *tls.Certificate
	log         logr.Logger
}

func serveHTTPS(listeners []net.Listener, handler http.Handler, options Options) *httpsServer {
	ctx, cancel := context.WithCancel(context.Background())
	s := &httpsServer{cancel: cancel}
	s.cluster = &clusterRefs{s.stalls.track(handler), options.Certificate, options.Env.Log}
	s.server = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if cluster := s.enter(); cluster != nil {
				defer s.running.Done()
				process.GrowStack()
				cluster.handler.ServeHTTP(w, r)
			} else {
				panic(http.ErrAbortHandler)
			}
		}),
		BaseContext: func(net.Listener) context.Context { return ctx },
		TLSConfig: &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: s.currentCertificate,
			// The authenticator verifies the certificate, so that a bad one gets a 401 instead of a TLS error.
			ClientAuth: tls.RequestClientCert,
		},
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: 1000, WriteByteTimeout: time.Minute},
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       90 * time.Second,
		ErrorLog:          log.New(errorLog{s}, "", 0),
	}
	for _, listener := range listeners {
		// This returns when the server is closed, and retries temporary errors.
		s.running.Go(func() { _ = s.server.ServeTLS(listener, "", "") })
	}
	return s
}

func (s *httpsServer) currentCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.cluster == nil {
		return nil, http.ErrServerClosed
	}
	return s.cluster.certificate(), nil
}

type errorLog struct{ *httpsServer }

func (l errorLog) Write(line []byte) (int, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.cluster != nil {
		l.cluster.log.Info(strings.TrimSpace(string(line)))
	}
	return len(line), nil
}

// enter returns nil once the server has closed.
func (s *httpsServer) enter() *clusterRefs {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.cluster != nil {
		s.running.Add(1)
	}
	return s.cluster
}

func (s *httpsServer) close() {
	s.mu.Lock()
	s.cluster = nil
	s.mu.Unlock()
	s.cancel()
	_ = s.server.Close()
	s.running.Wait()
	s.stalls.stop()
}
