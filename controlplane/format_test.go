package controlplane

import (
	"archive/zip"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/minicp-dev/minicp/kubeletsim"
)

// testdata/format1.zip is what the release of format 1 wrote, and must never be made anew: a data dir
// without its keys, a snapshot of it, the items that each resource's list gave, and the probe state.
func TestFormat1OpensWhole(t *testing.T) {
	t.Parallel()
	for _, source := range []string{"data dir", "snapshot"} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			root, archive := t.TempDir(), got(zip.OpenReader("testdata/format1.zip"))
			must(t, os.CopyFS(root, archive))
			must(t, archive.Close())
			dir, restored := filepath.Join(root, "data"), source == "snapshot"
			if restored {
				dir = filepath.Join(root, "restored")
				must(t, VerifySnapshot(filepath.Join(root, "snapshot")))
				must(t, RestoreSnapshot(t.Context(), dir, filepath.Join(root, "snapshot")))
			}

			var wantProbes, probes map[string]any
			must(t, json.Unmarshal(got(os.ReadFile(filepath.Join(root, "probes.json"))), &wantProbes))
			must(t, json.Unmarshal(got(kubeletsim.ReadProbeState(filepath.Join(dir, checkpointFile))), &probes))
			if diff := cmp.Diff(wantProbes, probes); diff != "" {
				t.Errorf("the probe state (-want +got):\n%s", diff)
			}

			c := start(t, Config{DataDir: dir, Controllers: []string{"-*"}})
			if offset := c.env.Clock.Offset(); offset != 26*time.Hour {
				t.Errorf("the clock is ahead by %s, want 26h", offset)
			}
			var lists map[string][]map[string]any
			must(t, json.Unmarshal(got(os.ReadFile(filepath.Join(root, "objects.json"))), &lists))
			for path, items := range lists {
				var list struct{ Items []map[string]any }
				must(t, json.Unmarshal(got(c.raw(path)), &list))
				served := byName(list.Items, restored)
				for name, want := range byName(items, restored) {
					if served[name] == nil {
						t.Errorf("%s lacks %s", path, name)
					} else if diff := cmp.Diff(want.Object, served[name].Object); diff != "" && !rewrittenAtStart(want) {
						t.Errorf("%s, %s (-want +got):\n%s", path, name, diff)
					}
				}
			}
		})
	}
}

func byName(items []map[string]any, dropVersions bool) map[string]*unstructured.Unstructured {
	objects := map[string]*unstructured.Unstructured{}
	for _, item := range items {
		obj := &unstructured.Unstructured{Object: item}
		if dropVersions {
			obj.SetResourceVersion("")
		}
		objects[obj.GetNamespace()+"/"+obj.GetName()] = obj
	}
	return objects
}

// rewrittenAtStart are the objects that hold the server's address, its authorities or its default roles.
func rewrittenAtStart(obj *unstructured.Unstructured) bool {
	return obj.GetName() == "kubernetes" || obj.GetName() == "extension-apiserver-authentication" || obj.GetLabels()["kubernetes.io/bootstrapping"] != ""
}
