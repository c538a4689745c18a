package standins

import (
	"context"
	"net/http"
	"time"

	"google.golang.org/grpc"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"google.golang.org/grpc/health"
)

// liveness is healthy for its first ten seconds.
func liveness(c call) func(context.Context) error {
	started, mux := c.Now(), http.NewServeMux()
	mux.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) {
		if age := c.Now().Sub(started); age > 10*time.Second {
			http.Error(w, "unhealthy at the age of "+age.String(), http.StatusInternalServerError)
		}
	})
	mux.HandleFunc("/redirect", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.FormValue("loc"), http.StatusFound)
	})
	return func(ctx context.Context) error { return c.Serve(ctx, ":8080", mux) }
}

// grpcHealth serves until a delay is over, or until its control port says otherwise.
func grpcHealth(c call) func(context.Context) error {
	port, controlPort := c.flags.Int("port", 5000, ""), c.flags.Int("http-port", 8080, "")
	delay, service := c.flags.Int("delay-unhealthy-sec", -1, ""), c.flags.String("service", "", "")
	return func(ctx context.Context) error {
		listener, err := c.Listen("tcp", onPort(*port))
		if err != nil {
			return err
		}
		server, status, control := grpc.NewServer(), health.NewServer(), http.NewServeMux()
		defer server.Stop()
		status.SetServingStatus(*service, healthv1.HealthCheckResponse_SERVING)
		healthv1.RegisterHealthServer(server, status)
		control.HandleFunc("/make-serving", func(http.ResponseWriter, *http.Request) { status.Resume() })
		control.HandleFunc("/make-not-serving", func(http.ResponseWriter, *http.Request) { status.Shutdown() })
		c.Go(func() {
			if *delay >= 0 && c.Sleep(ctx, time.Duration(*delay)*time.Second) == nil {
				status.Shutdown()
			}
		})
		c.Go(func() { _ = server.Serve(listener) })
		return c.Serve(ctx, onPort(*controlPort), control)
	}
}
