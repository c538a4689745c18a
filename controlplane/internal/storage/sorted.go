package storage

import (
	"cmp"
	"slices"

	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/internal/kube"
)

// SortInformers makes the informers list objects by namespace and name, so that no component of a seeded cluster sees
// the order of a map. Call it before any informer is used.
func (h *Hub) SortInformers() { h.sortsInformers = true }

type sortedIndexer struct{ cache.Indexer }

func (s sortedIndexer) List() []any { return sortByName(s.Indexer.List()) }

func (s sortedIndexer) ByIndex(index, value string) ([]any, error) {
	items, err := s.Indexer.ByIndex(index, value)
	return sortByName(items), err
}

func sortByName(items []any) []any {
	slices.SortFunc(items, func(x, y any) int {
		a, b := x.(kube.Object), y.(kube.Object)
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return items
}
