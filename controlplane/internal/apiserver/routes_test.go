package apiserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
	"github.com/minicp-dev/minicp/controlplane/internal/faults"
	"github.com/minicp-dev/minicp/controlplane/internal/route"
	"github.com/minicp-dev/minicp/controlplane/internal/storage"
	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/podlimit"
)

func TestDiscoveryIsWhatCompilingTheRoutesGives(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	backend, err := etcd.Start(t.Context(), etcd.Options{Dir: t.TempDir(), NoSync: true})
	must(err)
	defer backend.Close()
	env := component.Env{Activity: &activity.Counter{}, Log: logr.Discard(), PodLimit: &podlimit.Counter{}}
	env.Clock = clock.New(env.Activity, 0)
	hub, err := storage.Open(t.Context(), backend, env.Clock, env.Activity, env.Log)
	must(err)
	defer hub.Close()
	routes, err := route.New(nil)
	must(err)
	defer routes.Close()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(err)
	s, err := New(t.Context(), Options{
		Hub: hub, Env: env, Routes: routes, Faults: &faults.Injector{}, ServiceRange: netip.MustParsePrefix("10.96.0.0/16"),
		Address: "127.0.0.1:1", TokenIssuer: "https://example.com", TokenKey: key,
	})
	must(err)
	defer s.Close()
	for path, group := range s.groups {
		container, err := compile(group)
		must(err)
		var lists [2]metav1.APIResourceList
		for i, dispatch := range []http.HandlerFunc{container.Dispatch, s.generic.Handler.GoRestfulContainer.Dispatch} {
			response := httptest.NewRecorder()
			dispatch(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
			must(json.Unmarshal(response.Body.Bytes(), &lists[i]))
		}
		if diff := cmp.Diff(lists[0], lists[1]); diff != "" || len(lists[0].APIResources) == 0 {
			t.Errorf("%s (-compiled +described):\n%s", path, diff)
		}
	}
}
