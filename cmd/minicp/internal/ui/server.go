// Package ui serves the page of minicp ui, and writes the timeline as one file. It only reads from a cluster.
//
// The page's source is in web. Causes, remedies and what-ifs come from the code that the commands use.
package ui

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

//go:embed assets
var assets embed.FS

// policy lets the page load only its own script and style, and talk only to its own server.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// Server serves the page for one cluster.
type Server struct {
	cluster *cluster
	port    string
	// token is the first part of every path. A cookie would also be sent to the other servers on localhost.
	token string
	// ticket stands for the token once, so that no process is started with the token among its arguments.
	ticket     string
	ticketUsed atomic.Bool
	routes     http.Handler
}

// New returns the server for a listener on loopback. Call Run too.
func New(source Source, address net.Addr) *Server {
	s := &Server{cluster: newCluster(source), token: rand.Text(), ticket: rand.Text()}
	_, s.port, _ = net.SplitHostPort(address.String())
	files, _ := fs.Sub(assets, "assets")
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	mux.HandleFunc("GET /api/status", s.streamStatus)
	mux.Handle("GET /api/nodes", answer(s, (*mirror).nodeMap))
	mux.Handle("GET /api/pods", answer(s, (*mirror).podsOnNodes))
	mux.Handle("GET /api/placement", answer(s, (*mirror).placement))
	mux.Handle("GET /api/problems", answer(s, (*mirror).problems))
	mux.Handle("GET /api/what-if", answer(s, (*mirror).whatIf))
	mux.Handle("GET /api/details", answer(s, (*mirror).details))
	mux.Handle("GET /api/log", answer(s, (*mirror).log))
	mux.Handle("GET /api/timeline", answer(s, (*mirror).timeline))
	mux.Handle("GET /api/writes", answer(s, (*mirror).writes))
	s.routes = http.StripPrefix("/"+s.token, mux)
	return s
}

// URL is the page's address, with the token.
func (s *Server) URL() string { return "http://127.0.0.1:" + s.port + "/" + s.token + "/" }

// OneTimeURL leads to the page once.
func (s *Server) OneTimeURL() string { return "http://127.0.0.1:" + s.port + "/" + s.ticket + "/" }

// Run follows the cluster until ctx ends.
func (s *Server) Run(ctx context.Context) { s.cluster.follow(ctx) }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range map[string]string{
		"Content-Security-Policy": policy, "Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store",
		"Cross-Origin-Resource-Policy": "same-origin", "Cross-Origin-Opener-Policy": "same-origin",
	} {
		w.Header().Set(name, value)
	}
	given, _, hasSlash := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	is := func(secret string) bool { return subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1 }
	switch origin := r.Header.Get("Origin"); {
	case r.Host != "127.0.0.1:"+s.port && r.Host != "localhost:"+s.port:
		http.Error(w, "This page answers only as 127.0.0.1:"+s.port+" or localhost:"+s.port+".", http.StatusForbidden)
	case origin != "" && origin != "http://"+r.Host:
		http.Error(w, "This page answers no other site.", http.StatusForbidden)
	case is(s.token) && hasSlash:
		s.routes.ServeHTTP(w, r)
	case is(s.token) || is(s.ticket) && !s.ticketUsed.Swap(true):
		http.Redirect(w, r, "/"+s.token+"/", http.StatusFound)
	default:
		http.Error(w, "Open the address that minicp ui printed. It is new each time.", http.StatusForbidden)
	}
}

// answer serves a question about the cluster as JSON, or its error as text.
func answer[T any](s *Server, ask func(*mirror, context.Context, url.Values) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var value T
		m, err := s.cluster.current(r.Context())
		if err == nil {
			value, err = ask(m, r.Context(), r.URL.Query())
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		// A failure means that the page has moved on.
		_ = json.NewEncoder(w).Encode(value)
	})
}

// updateEvery is the least time between two updates of a page.
const updateEvery = 400 * time.Millisecond

// streamStatus sends the status whenever it changes, as server-sent events. The page then asks again for what it shows.
func (s *Server) streamStatus(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	for ctx := r.Context(); ctx.Err() == nil; {
		status, changed := s.cluster.status()
		data, _ := json.Marshal(status)
		if _, err := fmt.Fprintf(w, "retry: 1000\ndata: %s\n\n", data); err != nil || http.NewResponseController(w).Flush() != nil {
			return
		}
		pause := time.After(updateEvery)
		select {
		case <-changed:
			<-pause
		case <-ctx.Done():
		}
	}
}
