package storage

import (
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/diff"

	"github.com/minicp-dev/minicp/internal/mutation"
)

// detectMutation compares a cached object with its stored bytes, if the detector is on.
// Each version is checked when the next one replaces it, or else when the hub closes.
func (rc *resourceCache) detectMutation(v version) {
	if !mutation.Detecting() || v.object == nil {
		return
	}
	stored, err := rc.decode(v.stored.Value)
	if err != nil {
		return
	}
	stored.SetResourceVersion(strconv.FormatInt(v.stored.ModRevision, 10))
	if !equality.Semantic.DeepEqual(stored, v.object) {
		panic(fmt.Sprintf("the cached object %s was mutated (-stored +cached):\n%s", v.stored.Key, diff.Diff(stored, v.object)))
	}
}

func (h *Hub) detectMutations() {
	if !mutation.Detecting() {
		return
	}
	h.dispatch.Lock()
	defer h.dispatch.Unlock()
	for _, rc := range h.caches {
		for _, v := range rc.latest.byName {
			rc.detectMutation(*v)
		}
	}
}
