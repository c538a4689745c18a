package binder

import (
	"math"
	"sync"

	corev1 "k8s.io/api/core/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// matcher pairs available volumes with pending claims. Unmatched volumes and claims are kept in two indexes, and
// no indexed claim fits an indexed volume. So a new volume or claim only has to search for its own match.
//
// For example, within one storage class:
//
//	event       match     volume index  claim index
//	volume 5Gi  -         5Gi           -
//	volume 2Gi  -         2Gi 5Gi       -
//	claim 1Gi   with 2Gi  5Gi           -
//	claim 8Gi   -         5Gi           8Gi
//	volume 9Gi  with 8Gi  5Gi           -
//
// A match exists only in memory, to keep two claims from racing for one volume. The bind is decided by the write
// of the volume's claimRef.
type matcher struct {
	// availableVolume and pendingClaim return nil for an object that needs no match. If pendingClaim returns a node,
	// the volume's node affinity must match it.
	availableVolume func(name string) *corev1.PersistentVolume
	pendingClaim    func(key kube.Key) (*corev1.PersistentVolumeClaim, *corev1.Node)
	enqueueVolume   func(name string)
	enqueueClaim    func(key kube.Key)

	mu                      sync.Mutex
	volumes                 map[string]*entry
	claims                  map[kube.Key]*entry
	volumeIndex, claimIndex sizeIndex
	arrivals                int64
}

// An entry is a volume or a claim in the matcher.
type entry struct {
	volume  *corev1.PersistentVolume
	claim   *corev1.PersistentVolumeClaim
	node    *corev1.Node
	matches func(*corev1.PersistentVolume) bool

	size, arrival int64
	buckets       []bucket
	match         *entry
}

func newMatcher(availableVolume func(string) *corev1.PersistentVolume, pendingClaim func(kube.Key) (*corev1.PersistentVolumeClaim, *corev1.Node),
	enqueueVolume func(string), enqueueClaim func(kube.Key),
) *matcher {
	return &matcher{
		availableVolume: availableVolume, pendingClaim: pendingClaim, enqueueVolume: enqueueVolume, enqueueClaim: enqueueClaim,
		volumes: map[string]*entry{}, claims: map[kube.Key]*entry{}, volumeIndex: sizeIndex{}, claimIndex: sizeIndex{},
	}
}

func (m *matcher) updateVolume(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refreshVolume(name)
}

func (m *matcher) updateClaim(key kube.Key) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refreshClaim(key)
}

// claimFor returns the claim that is matched with this version of a volume, or nil.
func (m *matcher) claimFor(volume *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refreshVolume(volume.Name)
	if e := m.volumes[volume.Name]; e != nil && e.volume == volume && e.match != nil {
		return e.match.claim
	}
	return nil
}

func (m *matcher) matched(key kube.Key) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refreshClaim(key)
	return m.claims[key] != nil && m.claims[key].match != nil
}

func (m *matcher) refreshVolume(name string) {
	volume, old := m.availableVolume(name), m.volumes[name]
	if old != nil && old.volume == volume {
		return
	}
	delete(m.volumes, name)
	var next *entry
	if volume != nil {
		next = &entry{volume: volume, size: saturate.Value(*volume.Spec.Capacity.Storage())}
		m.volumes[name] = next
	}
	if previous := m.replace(m.volumeIndex, old, next); previous != nil {
		key := kube.KeyOf(previous.claim)
		delete(m.claims, key)
		m.refreshClaim(key)
		m.enqueueClaim(key)
	}
	if next != nil && next.match == nil {
		m.matchVolume(next)
	}
}

func (m *matcher) refreshClaim(key kube.Key) {
	claim, node := m.pendingClaim(key)
	old := m.claims[key]
	if old != nil && old.claim == claim && old.node == node {
		return
	}
	delete(m.claims, key)
	var next *entry
	if claim != nil {
		next = &entry{claim: claim, node: node, matches: claimstate.Matcher(claim), size: saturate.Value(*claim.Spec.Resources.Requests.Storage())}
		m.claims[key] = next
	}
	if previous := m.replace(m.claimIndex, old, next); previous != nil {
		delete(m.volumes, previous.volume.Name)
		m.refreshVolume(previous.volume.Name)
	}
	if next != nil && next.match == nil {
		m.matchClaim(next)
	}
}

// replace passes an entry's arrival order and match on to its next version. Either may be nil. If the match cannot
// be kept, it returns the entry that lost it.
func (m *matcher) replace(s sizeIndex, old, next *entry) (previous *entry) {
	if old != nil {
		s.remove(old)
		previous = old.match
	}
	if next == nil {
		return previous
	}
	if m.arrivals++; old == nil {
		next.arrival = m.arrivals
	} else {
		next.arrival = old.arrival
	}
	volume, claim := next, previous
	if next.claim != nil {
		volume, claim = previous, next
	}
	if previous != nil && fits(volume, claim) {
		m.pair(volume, claim)
		return nil
	}
	return previous
}

func (m *matcher) pair(volume, claim *entry) {
	m.volumeIndex.remove(volume)
	m.claimIndex.remove(claim)
	volume.match, claim.match = claim, volume
	m.enqueueVolume(volume.volume.Name)
}

// matchClaim gives a claim the volume with the fewest access modes, and of those the smallest.
func (m *matcher) matchClaim(claim *entry) {
	own := bucketOfClaim(claim.claim)
	labelled := own.withLabels(nil)
	if selector := claim.claim.Spec.Selector; selector != nil && len(selector.MatchLabels) > 0 {
		labelled = own.withLabels(selector.MatchLabels)[1:]
	}
	var best *entry
	for modes := range modeSet(allModes + 1) {
		if modes&own.modes != own.modes {
			continue
		}
		key := m.volumeIndex.smallestBucket(labelled, modes)
		for _, volume := range m.volumeIndex[key][m.volumeIndex.search(key, claim.size, math.MinInt64):] {
			if fits(volume, claim) {
				if best == nil || smaller(volume, best) {
					best = volume
				}
				break
			}
		}
	}
	if best != nil {
		m.pair(best, claim)
		return
	}
	m.claimIndex.add(claim, m.claimIndex.smallestBucket(labelled, own.modes))
}

// matchVolume gives a volume to the largest claim that it fits, and of those to the one that has waited longest.
func (m *matcher) matchVolume(volume *entry) {
	buckets := bucketOfVolume(volume.volume).withLabels(volume.volume.Labels)
	var best *entry
	for modes := range modeSet(allModes + 1) {
		if modes&buckets[0].modes != modes {
			continue
		}
		for _, key := range buckets {
			key.modes = modes
			claim := m.claimIndex.largest(key, volume.size, func(claim *entry) bool { return fits(volume, claim) })
			if claim != nil && (best == nil || claim.size > best.size || (claim.size == best.size && claim.arrival < best.arrival)) {
				best = claim
			}
		}
	}
	if best != nil {
		m.pair(volume, best)
		return
	}
	m.volumeIndex.add(volume, buckets...)
}

func smaller(a, b *entry) bool {
	if more := len(a.volume.Spec.AccessModes) - len(b.volume.Spec.AccessModes); more != 0 {
		return more < 0
	}
	return compareSize(a, b.size, b.arrival) < 0
}

func fits(volume, claim *entry) bool {
	return claim.matches(volume.volume) && (claim.node == nil || volumehelper.CheckNodeAffinity(volume.volume, claim.node.Labels) == nil)
}
