package binder

import (
	"math"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// market pairs free volumes with the claims that seek one. What is not paired lies
// on shelves, and no shelved claim fits a shelved volume, so a newcomer of either
// sort need only look for its own partner. A pairing is a hint that keeps two
// claims from racing for one volume; the volume's resourceVersion is what decides.
type market struct {
	// supply and demand return nil for what is not on the market. A demand with a node is for a volume within its reach.
	supply     func(name string) *corev1.PersistentVolume
	demand     func(key kube.Key) (*corev1.PersistentVolumeClaim, *corev1.Node)
	wakeVolume func(name string)
	wakeClaim  func(key kube.Key)

	mu                          sync.Mutex
	volumes                     map[string]*lot
	claims                      map[kube.Key]*lot
	volumeShelves, claimShelves shelves
	arrivals                    int64
}

// A lot is a volume or a claim on the market.
type lot struct {
	volume   *corev1.PersistentVolume
	claim    *corev1.PersistentVolumeClaim
	node     *corev1.Node
	selector labels.Selector

	size, arrival int64
	places        []place
	partner       *lot
}

func newMarket(supply func(string) *corev1.PersistentVolume, demand func(kube.Key) (*corev1.PersistentVolumeClaim, *corev1.Node),
	wakeVolume func(string), wakeClaim func(kube.Key),
) *market {
	return &market{
		supply: supply, demand: demand, wakeVolume: wakeVolume, wakeClaim: wakeClaim,
		volumes: map[string]*lot{}, claims: map[kube.Key]*lot{}, volumeShelves: shelves{}, claimShelves: shelves{},
	}
}

func (m *market) reviewVolume(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refreshVolume(name)
}

func (m *market) reviewClaim(key kube.Key) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refreshClaim(key)
}

// claimFor returns the claim that this very version of a volume is paired with, or nil.
func (m *market) claimFor(volume *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refreshVolume(volume.Name)
	if l := m.volumes[volume.Name]; l != nil && l.volume == volume && l.partner != nil {
		return l.partner.claim
	}
	return nil
}

func (m *market) matched(key kube.Key) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refreshClaim(key)
	return m.claims[key] != nil && m.claims[key].partner != nil
}

func (m *market) refreshVolume(name string) {
	volume, old := m.supply(name), m.volumes[name]
	if old != nil && old.volume == volume {
		return
	}
	delete(m.volumes, name)
	var next *lot
	if volume != nil {
		next = &lot{volume: volume, size: saturate.Value(*volume.Spec.Capacity.Storage())}
		m.volumes[name] = next
	}
	if jilted := m.replace(m.volumeShelves, old, next); jilted != nil {
		key := kube.KeyOf(jilted.claim)
		delete(m.claims, key)
		m.refreshClaim(key)
		m.wakeClaim(key)
	}
	if next != nil && next.partner == nil {
		m.offer(next)
	}
}

func (m *market) refreshClaim(key kube.Key) {
	claim, node := m.demand(key)
	old := m.claims[key]
	if old != nil && old.claim == claim && old.node == node {
		return
	}
	delete(m.claims, key)
	var next *lot
	if claim != nil {
		next = &lot{claim: claim, node: node, selector: selectorOf(claim), size: saturate.Value(*claim.Spec.Resources.Requests.Storage())}
		m.claims[key] = next
	}
	if jilted := m.replace(m.claimShelves, old, next); jilted != nil {
		delete(m.volumes, jilted.volume.Name)
		m.refreshVolume(jilted.volume.Name)
	}
	if next != nil && next.partner == nil {
		m.seek(next)
	}
}

// replace hands a lot's turn and partner on to its next version. Either may be nil.
// It returns the partner if that is left without one.
func (m *market) replace(s shelves, old, next *lot) (jilted *lot) {
	if old != nil {
		s.remove(old)
		jilted = old.partner
	}
	if next == nil {
		return jilted
	}
	if m.arrivals++; old == nil {
		next.arrival = m.arrivals
	} else {
		next.arrival = old.arrival
	}
	volume, claim := next, jilted
	if next.claim != nil {
		volume, claim = jilted, next
	}
	if jilted != nil && fits(volume, claim) {
		m.pair(volume, claim)
		return nil
	}
	return jilted
}

func (m *market) pair(volume, claim *lot) {
	m.volumeShelves.remove(volume)
	m.claimShelves.remove(claim)
	volume.partner, claim.partner = claim, volume
	m.wakeVolume(volume.volume.Name)
}

// seek gives a claim the volume with the fewest access modes, and of those the smallest.
func (m *market) seek(claim *lot) {
	own := placeOfClaim(claim.claim)
	labelled := own.withLabels(nil)
	if selector := claim.claim.Spec.Selector; selector != nil && len(selector.MatchLabels) > 0 {
		labelled = own.withLabels(selector.MatchLabels)[1:]
	}
	var best *lot
	for modes := range modeSet(allModes + 1) {
		if modes&own.modes != own.modes {
			continue
		}
		shelf := m.volumeShelves.shortest(labelled, modes)
		for _, volume := range m.volumeShelves[shelf][m.volumeShelves.search(shelf, claim.size, math.MinInt64):] {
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
	m.claimShelves.add(claim, m.claimShelves.shortest(labelled, own.modes))
}

// offer gives a volume to the largest claim that it fits, and of those to the one that has waited longest.
func (m *market) offer(volume *lot) {
	places := placeOfVolume(volume.volume).withLabels(volume.volume.Labels)
	var best *lot
	for modes := range modeSet(allModes + 1) {
		if modes&places[0].modes != modes {
			continue
		}
		for _, shelf := range places {
			shelf.modes = modes
			claim := m.claimShelves.largest(shelf, volume.size, func(claim *lot) bool { return fits(volume, claim) })
			if claim != nil && (best == nil || claim.size > best.size || (claim.size == best.size && claim.arrival < best.arrival)) {
				best = claim
			}
		}
	}
	if best != nil {
		m.pair(volume, best)
		return
	}
	m.volumeShelves.add(volume, places...)
}

func smaller(a, b *lot) bool {
	if more := len(a.volume.Spec.AccessModes) - len(b.volume.Spec.AccessModes); more != 0 {
		return more < 0
	}
	return order(a, b.size, b.arrival) < 0
}

func fits(volume, claim *lot) bool {
	return claim.selector.Matches(labels.Set(volume.volume.Labels)) && claimstate.NamedMismatch(volume.volume, claim.claim) == "" &&
		(claim.node == nil || volumehelper.CheckNodeAffinity(volume.volume, claim.node.Labels) == nil)
}

func selectorOf(claim *corev1.PersistentVolumeClaim) labels.Selector {
	if claim.Spec.Selector == nil {
		return labels.Everything()
	}
	selector, err := metav1.LabelSelectorAsSelector(claim.Spec.Selector)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}
