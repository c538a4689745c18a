package controlplane

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

type returnsAtOnce struct{}

func (returnsAtOnce) Run(context.Context) {}

func (c *testCluster) wantUnready(want string) {
	c.t.Helper()
	for {
		report, err := c.raw("/readyz")
		if err == nil {
			continue
		}
		wantError(c.t, errors.New(string(report)), want)
		return
	}
}

func TestReadyzNamesTheCause(t *testing.T) {
	t.Parallel()
	c := start(t, Config{DataDir: filepath.Join(t.TempDir(), "data")})
	c.given(web)
	if report := string(got(c.raw("/readyz"))); report != "ok" {
		t.Fatalf("a healthy cluster says %s", report)
	}

	worker := c.env.Health.NewWorker("a-controller")
	worker.Begin()
	c.wantUnready("[-]components failed: a-controller has been stuck")
	worker.End()
	got(c.raw("/readyz"))

	monitored{returnsAtOnce{}, "another", c.env.Health}.Run(c.ctx)
	c.wantUnready("[-]components failed: another has died")
	got(c.CoreV1().RESTClient().Get().RequestURI("/readyz?exclude=components").DoRaw(c.ctx))
	got(c.raw("/livez"))

	must(t, os.RemoveAll(c.dir.Path(etcdDir)))
	c.wantUnready("[-]data-dir failed: the data dir has been removed")
	public, _ := c.as(func(*rest.Config) {}).CoreV1().RESTClient().Get().AbsPath("/readyz").DoRaw(c.ctx)
	if !strings.Contains(string(public), "[-]data-dir failed: reason withheld") {
		t.Errorf("an anonymous client is told %s", public)
	}
	var err error
	for err == nil {
		_, err = c.CoreV1().ConfigMaps("default").Create(c.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "lost-"}}, metav1.CreateOptions{})
	}
	wantError(t, err, "the data dir has been removed")
}
