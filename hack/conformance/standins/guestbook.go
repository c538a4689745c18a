package standins

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// guestbookStore is one server of the guestbook: its frontend, its primary, or a replica.
type guestbookStore struct {
	call
	backendPort *string

	mu       sync.Mutex
	values   map[string]string
	replicas sets.Set[string]
}

func guestbook(c call) func(context.Context) error {
	port, primary := c.flags.Int("http-port", 80, ""), c.flags.String("replicaof", "", "")
	g := &guestbookStore{call: c, backendPort: c.flags.String("backend-port", "6379", ""), values: map[string]string{}, replicas: sets.New[string]()}
	mux := http.NewServeMux()
	mux.HandleFunc("/register", g.register)
	mux.HandleFunc("/get", g.read)
	mux.HandleFunc("/set", g.write)
	mux.HandleFunc("/guestbook", g.relay)
	return func(ctx context.Context) error {
		for *primary != "" {
			if _, err := g.ask(ctx, *primary, "register"); err == nil {
				break
			} else if err := c.Sleep(ctx, time.Second); err != nil {
				return err
			}
		}
		return c.Serve(ctx, onPort(*port), mux)
	}
}

func (g *guestbookStore) ask(ctx context.Context, host, path string) (string, error) {
	return g.get(ctx, net.JoinHostPort(host, *g.backendPort), path)
}

func (g *guestbookStore) register(_ http.ResponseWriter, r *http.Request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.replicas.Insert(netip.MustParseAddrPort(r.RemoteAddr).Addr().String())
}

func (g *guestbookStore) read(w http.ResponseWriter, r *http.Request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	writeJSON(w, http.StatusOK, map[string]string{"data": g.values[r.FormValue("key")]})
}

func (g *guestbookStore) write(w http.ResponseWriter, r *http.Request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.values[r.FormValue("key")] = r.FormValue("value")
	for replica := range g.replicas {
		if _, err := g.ask(r.Context(), replica, "set?"+r.URL.RawQuery); err != nil {
			http.Error(w, err.Error(), http.StatusExpectationFailed)
			return
		}
	}
	writeJSON(w, http.StatusOK, map[string]string{"message": "Updated"})
}

func (g *guestbookStore) relay(w http.ResponseWriter, r *http.Request) {
	command := r.FormValue("cmd")
	backend := map[string]string{"get": "agnhost-replica", "set": "agnhost-primary"}[command]
	if backend == "" {
		http.Error(w, "cmd is get or set", http.StatusBadRequest)
	} else if answer, err := g.ask(r.Context(), backend, command+"?"+r.URL.RawQuery); err != nil {
		http.Error(w, err.Error(), http.StatusExpectationFailed)
	} else {
		printf(w, "%s", answer)
	}
}
