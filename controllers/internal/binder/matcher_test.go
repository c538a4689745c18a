package binder

import (
	"fmt"
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/kube"
)

type fakeMatcher struct {
	*matcher
	free    map[string]*corev1.PersistentVolume
	pending map[string]*corev1.PersistentVolumeClaim
}

func newFakeMatcher() *fakeMatcher {
	s := &fakeMatcher{free: map[string]*corev1.PersistentVolume{}, pending: map[string]*corev1.PersistentVolumeClaim{}}
	s.matcher = newMatcher(func(name string) *corev1.PersistentVolume { return s.free[name] },
		func(key kube.Key) (*corev1.PersistentVolumeClaim, *corev1.Node) { return s.pending[key.Name], nil },
		func(string) {}, func(kube.Key) {})
	return s
}

// TestMatcherAgreesWithALinearSearch changes volumes and claims at random.
func TestMatcherAgreesWithALinearSearch(t *testing.T) {
	for seed := range uint64(10) {
		random, s := rand.New(rand.NewPCG(seed, 0)), newFakeMatcher()
		pick := func(options ...string) string { return options[random.IntN(len(options))] }
		for step := range 200 {
			name, gone := fmt.Sprint("o", random.IntN(12)), random.IntN(4) == 0
			common := fmt.Sprintf(`{metadata: {name: %s, labels: {tier: %s}}, spec: {storageClassName: %s, accessModes: [%s]}}`,
				name, pick("a", "b"), pick("x", "x", "z"), pick("ReadWriteOnce", "ReadWriteMany", "ReadWriteOnce, ReadWriteMany"))
			size := fmt.Sprintf("{storage: %dGi}", 1+random.IntN(4))
			if key := (kube.Key{Name: name}); random.IntN(2) == 0 {
				if s.free[name] = volume(common, "spec: {capacity: "+size+"}"); gone {
					delete(s.free, name)
				}
				s.updateVolume(name)
			} else {
				selector := pick("null", "{matchLabels: {tier: a}}", "{matchExpressions: [{key: tier, operator: NotIn, values: [a]}]}")
				if s.pending[name] = claim(common, "spec: {selector: "+selector+", resources: {requests: "+size+"}}"); gone {
					delete(s.pending, name)
				}
				isNew := s.claims[key] == nil
				s.updateClaim(key)
				for _, v := range s.volumes {
					if c := s.claims[key]; isNew && !gone && c.match != nil && v.match == nil && fits(v, c) && smaller(v, c.match) {
						t.Fatalf("seed %d, step %d: %s was passed over for a larger volume", seed, step, v.volume.Name)
					}
				}
			}
			if err := s.check(); err != nil {
				t.Fatalf("seed %d, step %d: %v", seed, step, err)
			}
		}
	}
}

func (s *fakeMatcher) check() error {
	if len(s.volumes) != len(s.free) || len(s.claims) != len(s.pending) {
		return fmt.Errorf("the matcher has %d volumes and %d claims, want %d and %d", len(s.volumes), len(s.claims), len(s.free), len(s.pending))
	}
	for _, c := range s.claims {
		if v := c.match; v != nil && (v.match != c || s.volumes[v.volume.Name] != v || !fits(v, c)) {
			return fmt.Errorf("claim %s is wrongly paired with %s", c.claim.Name, v.volume.Name)
		}
		for _, v := range s.volumes {
			if c.match == nil && v.match == nil && fits(v, c) {
				return fmt.Errorf("claim %s waits although %s fits", c.claim.Name, v.volume.Name)
			}
		}
	}
	return nil
}

// BenchmarkMatch shows how the cost of a claim depends on the number of volumes.
func BenchmarkMatch(b *testing.B) {
	for _, count := range []int{100, 10_000} {
		b.Run(fmt.Sprint("volumes=", count), func(b *testing.B) {
			s, model, wanting, key := newFakeMatcher(), volume(), claim(), kube.Key{Name: "c"}
			for i := range count {
				v := *model
				v.Name = fmt.Sprint("v", i)
				s.free[v.Name] = &v
				s.updateVolume(v.Name)
			}
			for b.Loop() {
				s.pending["c"] = wanting
				s.updateClaim(key)
				delete(s.pending, "c")
				s.updateClaim(key)
			}
		})
	}
}
