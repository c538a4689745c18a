package apiserver

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"

	"github.com/minicp-dev/minicp/internal/health"
)

const (
	// A check is cancelled after checkTimeout. One that ignores that is abandoned after checkGrace more.
	checkTimeout = 1100 * time.Millisecond
	checkGrace   = 100 * time.Millisecond
)

// Check is one of the checks of /readyz. It is also served alone, at /readyz/NAME.
type Check struct {
	Name string
	Run  func(context.Context) error
}

// run bounds the check by a timeout that stretches when the CPUs are saturated.
func (c Check) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- c.Run(ctx) }()
	done := func() bool { return len(result) > 0 }
	if !health.Await(checkTimeout, done) {
		if cancel(); !health.Await(checkGrace, done) {
			return fmt.Errorf("the %s check does not finish", c.Name)
		}
	}
	return <-result
}

type checksPassedKey struct{}

func (c Check) checker() healthz.HealthChecker {
	return healthz.NamedCheck(c.Name, func(r *http.Request) error {
		if r.Context().Value(checksPassedKey{}) != nil {
			return nil
		}
		return c.run(r.Context())
	})
}

// readyChecks lists the checks of /readyz. /livez and /healthz run only the first.
func (s *Server) readyChecks() []Check {
	hub := s.options.Hub
	return append([]Check{{"etcd", hub.CheckEtcd}, {"watch-cache", hub.CheckCaughtUp}}, s.options.Checks...)
}

func (s *Server) configureHealth(config *genericapiserver.Config) {
	checks := []healthz.HealthChecker{healthz.PingHealthz}
	for _, check := range s.readyChecks() {
		checks = append(checks, check.checker())
	}
	config.HealthzChecks, config.LivezChecks, config.ReadyzChecks = slices.Clone(checks[:2]), slices.Clone(checks[:2]), checks
}

// withReadiness runs the checks of /readyz side by side, so that their timeouts do not add up.
// The library withholds a failure's reason. This gives it to whoever may read /readyz/NAME.
func (s *Server) withReadiness(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/readyz" {
			next.ServeHTTP(w, r)
			return
		}
		checks := slices.DeleteFunc(s.readyChecks(), func(c Check) bool { return slices.Contains(r.URL.Query()["exclude"], c.Name) })
		results := make([]error, len(checks))
		var running sync.WaitGroup
		for i, check := range checks {
			running.Go(func() { results[i] = check.run(r.Context()) })
		}
		running.Wait()
		if !slices.ContainsFunc(results, func(err error) bool { return err != nil }) {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), checksPassedKey{}, true)))
			return
		}
		var report strings.Builder
		for i, check := range checks {
			switch {
			case results[i] == nil:
				fmt.Fprintf(&report, "[+]%s ok\n", check.Name)
			case s.mayGet(r.Context(), "/readyz/"+check.Name):
				fmt.Fprintf(&report, "[-]%s failed: %s\n", check.Name, strings.ReplaceAll(results[i].Error(), "\n", "; "))
			default:
				fmt.Fprintf(&report, "[-]%s failed: reason withheld\n", check.Name)
			}
		}
		http.Error(w, report.String()+"readyz check failed", http.StatusInternalServerError)
	})
}

func (s *Server) mayGet(ctx context.Context, path string) bool {
	who, _ := request.UserFrom(ctx)
	decision, _, _ := s.rbac.Authorize(ctx, authorizer.AttributesRecord{User: who, Verb: "get", Path: path})
	return decision == authorizer.DecisionAllow
}
