package node

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/plantest"
)

func TestTTLRisesAndFallsAtDifferentSizes(t *testing.T) {
	var size clusterSize
	// walk adds or removes nodes one at a time, and returns the new TTL at each size where it changed.
	walk := func(delta, until int) map[int]int {
		changes := map[int]int{}
		for size.nodes != until {
			before := size.ttlSeconds()
			size.add(delta)
			if size.ttlSeconds() != before {
				changes[size.nodes] = size.ttlSeconds()
			}
		}
		return changes
	}
	plantest.Equal(t, walk(1, 5000), map[int]int{101: 15, 501: 30, 1001: 60, 2001: 300})
	plantest.Equal(t, walk(-1, 0), map[int]int{1799: 60, 899: 30, 449: 15, 89: 0})
}

func TestTTLIsWrittenOnlyIfItDiffers(t *testing.T) {
	node := plantest.Object[corev1.Node](`metadata: {name: a, annotations: {team: shop, node.alpha.kubernetes.io/ttl: "0"}}`)
	plantest.Expect(t, planTTL(nil, 0), "")
	plantest.Expect(t, planTTL(node, 0), "")
	plantest.Expect(t, planTTL(plantest.Object[corev1.Node]("metadata: {name: b}"), 0), "update Node b")
	plantest.Equal(t, plantest.Written[*corev1.Node](planTTL(node, 15))[0].Annotations, map[string]string{"team": "shop", corev1.ObjectTTLAnnotationKey: "15"})
	plantest.Equal(t, node.Annotations[corev1.ObjectTTLAnnotationKey], "0")
}
