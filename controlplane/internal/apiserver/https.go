package apiserver

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"
)

// httpsServer stops at once. The stock one gives an open watch a minute.
type httpsServer struct {
	server *http.Server
	cancel context.CancelFunc

	mu      sync.RWMutex
	closed  bool
	running sync.WaitGroup
}

func serveHTTPS(listener net.Listener, handler http.Handler, options Options) *httpsServer {
	ctx, cancel := context.WithCancel(context.Background())
	s := &httpsServer{cancel: cancel}
	s.server = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if s.enter() {
				defer s.running.Done()
				handler.ServeHTTP(w, r)
			} else {
				panic(http.ErrAbortHandler)
			}
		}),
		BaseContext: func(net.Listener) context.Context { return ctx },
		TLSConfig: &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return options.Certificate(), nil },
			// The authenticator verifies the certificate, so that a bad one gets an answer that says so.
			ClientAuth: tls.RequestClientCert,
		},
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: 1000},
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       90 * time.Second,
		ErrorLog:          slog.NewLogLogger(logr.ToSlogHandler(options.Env.Log), slog.LevelInfo),
	}
	// This returns when the server is closed, and retries the errors that can pass.
	s.running.Go(func() { _ = s.server.ServeTLS(listener, "", "") })
	return s
}

func (s *httpsServer) enter() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if !s.closed {
		s.running.Add(1)
	}
	return !s.closed
}

func (s *httpsServer) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.cancel()
	_ = s.server.Close()
	s.running.Wait()
}
