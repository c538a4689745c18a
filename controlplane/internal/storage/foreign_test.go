package storage

import (
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/sets"
)

func TestCheckOwnership(t *testing.T) {
	t.Parallel()
	client := startEtcd(t).Client().Client
	const (
		own    = "/registry/core/namespaces/default /registry/apps/deployments/a/b /registry/example.com/widgets/a/b "
		custom = "/registry/apiextensions.k8s.io/customresourcedefinitions/widgets.example.com /registry/example.com/widgets/a/b "
	)
	for keys, want := range map[string]string{
		"":  "",
		own: "",
		own + "/a /registry/health minicp-reclaim zebra":        "",
		"/registry/rbac.authorization.k8s.io/clusterroles/view": "",
		custom + "/registry/namespaces/default":                 `another Kubernetes cluster's keys, such as "/registry/namespaces/default"`,
		own + "/registry/pods/a/b":                              "another Kubernetes cluster's keys",
		custom:                                                  "not minicp's",
		"/kubernetes.io/pods/a/b compact_rev_key":               "not minicp's",
	} {
		_, err := client.Delete(t.Context(), "", clientv3.WithPrefix())
		must(t, err)
		for key := range strings.FieldsSeq(keys) {
			_, err := client.Put(t.Context(), key, "")
			must(t, err)
		}
		err = CheckOwnership(t.Context(), client.KV, sets.New("apps", "rbac.authorization.k8s.io"))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}
