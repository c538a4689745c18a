package cli

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// step is a read that found a version, or an update from one version to another. A rejected update has an empty to.
type step struct {
	update   bool
	from, to string
}

func TestConcurrentHistoriesAreLinearizableAndWatchesMissNothing(t *testing.T) {
	t.Parallel()
	api := launch(t, t.TempDir()).ready().CoreV1().ConfigMaps("default")
	first := must(api.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "register"}}, metav1.CreateOptions{}))(t)
	only := metav1.ListOptions{FieldSelector: "metadata.name=register"}
	watch := must(api.Watch(t.Context(), metav1.ListOptions{FieldSelector: only.FieldSelector, ResourceVersion: first.ResourceVersion}))(t)
	defer watch.Stop()

	var (
		clients  sync.WaitGroup
		clock    atomic.Int64
		mu       sync.Mutex
		history  []porcupine.Operation
		versions []int
	)
	note := func(called int64, s step) {
		returned := clock.Add(1)
		mu.Lock()
		defer mu.Unlock()
		history = append(history, porcupine.Operation{Input: s, Call: called, Return: returned})
		if version, err := strconv.Atoi(s.to); err == nil {
			versions = append(versions, version)
		}
	}
	read := func(byList bool) (*corev1.ConfigMap, error) {
		if !byList {
			return api.Get(t.Context(), "register", metav1.GetOptions{})
		}
		list, err := api.List(t.Context(), only)
		if err != nil || len(list.Items) != 1 {
			return nil, fmt.Errorf("listed %v: %w", list, err)
		}
		return &list.Items[0], nil
	}
	for client := range 6 {
		clients.Go(func() {
			for i := range 40 {
				called := clock.Add(1)
				seen, err := read(i%2 == 0)
				if err != nil {
					t.Error(err)
					return
				}
				note(called, step{from: seen.ResourceVersion})
				seen.Data, called = map[string]string{"by": fmt.Sprint(client, i)}, clock.Add(1)
				change := step{update: true, from: seen.ResourceVersion}
				if updated, err := api.Update(t.Context(), seen, metav1.UpdateOptions{}); err == nil {
					change.to = updated.ResourceVersion
				} else if !apierrors.IsConflict(err) {
					t.Error(err)
				}
				note(called, change)
			}
		})
	}
	clients.Wait()
	if !porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return first.ResourceVersion },
		Step: func(state, input, _ any) (bool, any) {
			switch s := input.(step); {
			case !s.update:
				return s.from == state, state
			case s.to == "":
				return s.from != state, state
			default:
				return s.from == state, s.to
			}
		},
	}, history) || len(versions) < 40 {
		t.Errorf("the history, with %d updates, is not linearizable: %v", len(versions), history)
	}
	slices.Sort(versions)
	for _, want := range versions {
		if got, ok := (<-watch.ResultChan()).Object.(*corev1.ConfigMap); !ok || got.ResourceVersion != strconv.Itoa(want) {
			t.Fatalf("the watch gave %v, want version %d", got, want)
		}
	}
}

func TestAHangingWebhookBlocksNoOtherRequest(t *testing.T) {
	t.Parallel()
	// More than the writes that the store lets be in flight.
	const stuck = 130
	arrived := make(chan struct{}, stuck)
	hook := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		arrived <- struct{}{}
		<-r.Context().Done()
	}))
	hook.EnableHTTP2 = true
	hook.StartTLS()
	t.Cleanup(hook.Close)
	p := launch(t, t.TempDir())
	client := p.ready()
	must(client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(t.Context(), &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "hangs"},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name: "hangs.example.test", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone), TimeoutSeconds: new(int32(30)),
			ClientConfig:   admissionv1.WebhookClientConfig{URL: &hook.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw})},
			ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"hang": "yes"}},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
			}},
		}},
	}, metav1.CreateOptions{}))(t)
	create := func(hang string) error {
		meta := metav1.ObjectMeta{GenerateName: "a-", Labels: map[string]string{"hang": hang}}
		_, err := client.CoreV1().ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{})
		return err
	}
	ended := make(chan error, stuck)
	for range stuck {
		go func() { ended <- create("yes") }()
	}
	for range stuck {
		select {
		case <-arrived:
		case err := <-ended:
			t.Fatalf("a request ended with %v before all had reached the webhook", err)
		}
	}
	if err := create("no"); err != nil || len(ended) > 0 {
		t.Errorf("another write gave %v, after %d of those that hang had ended", err, len(ended))
	}
}
