package controlplane

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestDamagedObjectsAreReportedAndSetAside(t *testing.T) {
	t.Parallel()
	config, file := Config{DataDir: filepath.Join(t.TempDir(), "data")}, filepath.Join(t.TempDir(), "snapshot")
	c := start(t, config)
	c.given(web + "---" + widgets + "---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: whole}}")
	save := func() error {
		out := got(os.Create(file))
		must(t, c.Snapshot(c.ctx, out))
		must(t, out.Close())
		return VerifySnapshot(file)
	}
	must(t, save())

	service := got(c.backend.Client().KV.Get(c.ctx, "/registry/core/services/default/kubernetes")).Kvs[0].Value
	damaged := map[string]string{
		"/registry/core/configmaps/default/torn":                     "k8s\x00\xff\xff",
		"/registry/core/secrets/default/kubernetes":                  string(service),
		"/registry/example.com/widgets/default/cut":                  `{"kind":`,
		"/registry/example.com/widgets/default/nameless":             `{}`,
		"/registry/apiextensions.k8s.io/customresourcedefinitions/a": "",
	}
	for key, value := range damaged {
		got(c.backend.Client().Put(c.ctx, key, value))
	}
	report := append(slices.Collect(maps.Keys(damaged)), "5 damaged objects", "--set-aside-damaged")
	wantError(t, save(), report...)
	must(t, c.Close())
	_, err := Start(t.Context(), config)
	wantError(t, err, report...)

	c = start(t, Config{DataDir: config.DataDir, SetAsideDamaged: true})
	var kept []string
	for _, name := range got(filepath.Glob(c.dir.Path(damagedDir, "*"))) {
		kept = append(kept, string(got(os.ReadFile(name))))
	}
	slices.Sort(kept)
	if diff := cmp.Diff(slices.Sorted(maps.Values(damaged)), kept); diff != "" || len(c.Warnings()) != len(damaged) {
		t.Errorf("the warnings are %q, and the kept bytes (-want +got):\n%s", c.Warnings(), diff)
	}
	must(t, save())
	must(t, c.Close())

	c = start(t, config)
	if left := got(c.dynamic.Resource(widgetResource).List(c.ctx, metav1.ListOptions{})).Items; len(left) != 1 || len(c.pods()) != 6 {
		t.Errorf("%d widgets and %d pods are left", len(left), len(c.pods()))
	}
}
