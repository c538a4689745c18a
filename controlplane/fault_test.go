package controlplane

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
)

func createMap(c *testCluster, client kubernetes.Interface, name string) error {
	_, err := client.CoreV1().ConfigMaps("default").Create(c.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	return err
}

func TestFaultsStrikeJustTheirRequests(t *testing.T) {
	t.Parallel()
	c := start(t, Config{APIOnly: true})
	c.given(barePod)
	operator := got(kubernetes.NewForConfig(got(c.UserConfig("operator", "system:masters"))))
	write := func(client kubernetes.Interface, message string, subresources ...string) error {
		_, err := client.CoreV1().Pods("default").Patch(c.ctx, "p", types.MergePatchType, fmt.Appendf(nil, `{"status":{"message":%q}}`, message), metav1.PatchOptions{}, subresources...)
		return err
	}
	conflicts := got(c.Inject(Fault{User: "operator", Verb: "patch", Resource: "pods/status", Times: 2, Status: 409}))
	lost := got(c.Inject(Fault{User: "operator", Resource: "pods/status", Name: "p", Times: 1, LoseReply: true}))
	must(t, write(c, "by another", "status"))
	must(t, write(operator, "not of the status"))
	for range 2 {
		if err := write(operator, "refused", "status"); !apierrors.IsConflict(err) || c.pod("p").Status.Message != "by another" {
			t.Errorf("got %v, and the message %q", err, c.pod("p").Status.Message)
		}
	}
	if err := write(operator, "unanswered", "status"); err == nil || c.pod("p").Status.Message != "unanswered" {
		t.Errorf("got %v, and the message %q", err, c.pod("p").Status.Message)
	}
	must(t, write(operator, "answered", "status"))
	if conflicts.Fired() != 2 || lost.Fired() != 1 {
		t.Errorf("the faults fired %d and %d times", conflicts.Fired(), lost.Fired())
	}

	byName := got(c.Inject(Fault{Verb: "create", Name: "chosen", Status: 429, Latency: time.Millisecond}))
	must(t, createMap(c, c, "other"))
	if err := createMap(c, c, "chosen"); !apierrors.IsTooManyRequests(err) || byName.Fired() != 1 {
		t.Errorf("got %v after the fault fired %d times", err, byName.Fired())
	}
	byName.Remove()
	must(t, createMap(c, c, "chosen"))
}

func TestSeedDecidesWhichRequestsFail(t *testing.T) {
	t.Parallel()
	c := start(t, Config{APIOnly: true})
	play := func(seed uint64) (failed []int) {
		defer got(c.Inject(Fault{Verb: "get", Resource: "namespaces", Probability: 0.5, Seed: seed, Status: 500})).Remove()
		for i := range 40 {
			if _, err := c.raw("/api/v1/namespaces/default"); apierrors.IsInternalError(err) {
				failed = append(failed, i)
			}
		}
		return failed
	}
	if a, again, b := play(1), play(1), play(2); !slices.Equal(a, again) || slices.Equal(a, b) || len(a) < 10 || len(a) > 30 {
		t.Errorf("seed 1 fails %v and then %v; seed 2 fails %v", a, again, b)
	}
}

func TestWatchFaults(t *testing.T) {
	t.Parallel()
	c := start(t, Config{APIOnly: true})
	open := func() watch.Interface {
		return got(c.CoreV1().ConfigMaps("default").Watch(c.ctx, metav1.ListOptions{}))
	}
	closed := open()
	got(c.Inject(Fault{Resource: "configmaps", Times: 1, CloseWatch: true}))
	if event, open := <-closed.ResultChan(); open {
		t.Errorf("a closed watch got %v", event)
	}
	expired := open()
	defer expired.Stop()
	got(c.Inject(Fault{Resource: "configmaps", Times: 1, ExpireWatch: true}))
	if event := <-expired.ResultChan(); !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
		t.Errorf("an expired watch got %v", event)
	}
	late := open()
	defer late.Stop()
	got(c.Inject(Fault{Resource: "configmaps", Times: 1, WatchDelay: time.Hour}))
	prompt := open()
	defer prompt.Stop()
	must(t, createMap(c, c, "news"))
	select {
	case <-prompt.ResultChan():
	case event := <-late.ResultChan():
		t.Errorf("a watch that is an hour late got %v", event)
	}
}

func TestSenselessFaultsAreRefused(t *testing.T) {
	for want, fault := range map[string]Fault{
		"the plural, deployments": {Resource: "deploy/status", Status: 500},
		"the plural, configmaps":  {Resource: "configmap", Status: 500},
		"does nothing":            {Verb: "get"}, "no verb": {Verb: "POST", Status: 500}, "looks like a kind": {Resource: "Pod", Status: 500},
		"no failure": {Status: 200}, "between 0 and 1": {Probability: 50, Status: 500}, "several things": {Status: 500, CloseWatch: true},
	} {
		wantError(t, validateFault(fault), want)
	}
}
