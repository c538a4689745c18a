package storage

import (
	"context"
	"fmt"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/sets"
)

// CheckOwnership fails unless an etcd is empty or a minicp cluster's. It only reads.
//
// The path element after Root tells whose a key is. minicp has the API group there
// (/registry/core/pods/), and Kubernetes the resource (/registry/pods/). Custom resources,
// CRDs and APIServices have the same keys in both, so groups must leave those out.
func CheckOwnership(ctx context.Context, kv clientv3.KV, groups sets.Set[string]) error {
	var (
		own     bool
		unknown string
	)
	// Each step reads one key, and skips the rest of its group.
	for from := "\x00"; from != ""; {
		response, err := kv.Get(ctx, from, clientv3.WithFromKey(), clientv3.WithKeysOnly(), clientv3.WithLimit(1))
		if err != nil {
			return fmt.Errorf("cannot be read: %w", err)
		}
		if len(response.Kvs) == 0 {
			break
		}
		key := string(response.Kvs[0].Key)
		rest, underRoot := strings.CutPrefix(key, Root+"/")
		group, _, nested := strings.Cut(rest, "/")
		switch {
		case !underRoot && key < Root+"/":
			from = Root + "/"
		case !underRoot:
			from = ""
		case !nested:
			from = key + "\x00"
		case group == "core" || groups.Has(group):
			own, from = true, clientv3.GetPrefixRangeEnd(Root+"/"+group+"/")
		case strings.Contains(group, "."):
			from = clientv3.GetPrefixRangeEnd(Root + "/" + group + "/")
		default:
			return fmt.Errorf("holds another Kubernetes cluster's keys, such as %q", key)
		}
		unknown = key
	}
	if unknown != "" && !own {
		return fmt.Errorf("holds keys that are not minicp's, such as %q", unknown)
	}
	return nil
}
