package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
	"github.com/minicp-dev/minicp/scheduler/internal/devices"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

// claimBindings are the assumed pods that use devices.
type claimBindings struct {
	writer devices.Writer
	podsOf func(claim kube.Key) []*corev1.Pod
	byPod  map[*queue.Pod]*claimBinding
	// waiting has, by claim, the pods that wait for the binding conditions of their devices. Like a wait for volumes,
	// that uses no goroutine and does not keep the cluster busy.
	waiting map[kube.Key][]*claimBinding
}

type claimBinding struct {
	*devices.Reservation
	pod  *queue.Pod
	node string
	// A worker owns the reservation while inFlight is set.
	inFlight, written bool
	timeout           *clock.Timer // set while the pod waits
	failure           error        // of the wait
}

func (s *Scheduler) newInventory() *devices.Inventory {
	templates := informer.CacheOf[*resourcev1.ResourceClaimTemplate](s.env.Informers.Resource().V1().ResourceClaimTemplates())
	return devices.NewInventory(s.cache, templates, func(claim *resourcev1.ResourceClaim) {
		s.queue.Wake(queue.Event{EventKind: queue.ObjectChanged, Change: framework.Change{Old: claim}})
	})
}

func (s *Scheduler) watchDevices() {
	group := s.env.Informers.Resource().V1()
	claims := informer.CacheOf[*resourcev1.ResourceClaim](group.ResourceClaims())
	s.claims = claimBindings{
		writer: devices.Writer{API: s.env.API, Claims: claims, CatchUp: s.env.CatchUp}, podsOf: devicestate.PodsByClaim(s.pods),
		byPod: map[*queue.Pod]*claimBinding{}, waiting: map[kube.Key][]*claimBinding{},
	}
	claims.OnChange(func(old, claim *resourcev1.ResourceClaim) { s.inbox.post(func() { s.claimChanged(old, claim) }) })
	follow(s, informer.CacheOf[*resourcev1.ResourceSlice](group.ResourceSlices()), s.inventory.SetSlice)
	follow(s, informer.CacheOf[*resourcev1.DeviceClass](group.DeviceClasses()), func(old, class *resourcev1.DeviceClass) {
		s.inventory.SetClass(old, class)
		// NodeResourcesFit leaves the extended resources of a class to DynamicResources.
		for _, profile := range s.settings.Profiles {
			profile.ForgetResults()
		}
		s.queue.Flush()
	})
	if devicestate.HasTaintRules() {
		follow(s, informer.CacheOf[*resourcev1.DeviceTaintRule](group.DeviceTaintRules()), s.inventory.SetRule)
	}
}

// follow passes on each change to the spec of an object, and then wakes the pods that it could help.
func follow[T kube.Pointer](s *Scheduler, objects informer.Cache[T], set func(old, current T)) {
	objects.OnChange(func(old, current T) {
		change := cache.ChangeOf(old, current)
		if change.Old == nil || change.New == nil || old.GetGeneration() != current.GetGeneration() {
			s.inbox.post(func() {
				set(old, current)
				s.queue.Wake(queue.Event{EventKind: queue.ObjectChanged, Change: change})
			})
		}
	})
}

func (s *Scheduler) claimChanged(old, current *resourcev1.ResourceClaim) {
	s.inventory.SetClaim(old, current)
	claim := informer.Latest(old, current)
	for _, b := range slices.Clone(s.claims.waiting[kube.KeyOf(claim)]) {
		s.checkConditions(b)
	}
	if old != nil && current != nil && (old.Status.Allocation == nil) == (current.Status.Allocation == nil) &&
		len(current.Status.ReservedFor) >= len(old.Status.ReservedFor) && len(current.Status.Devices)+len(old.Status.Devices) == 0 {
		return
	}
	users := sets.New[types.UID]()
	for _, pod := range s.claims.podsOf(kube.KeyOf(claim)) {
		users.Insert(pod.UID)
	}
	if devicestate.IsExtendedClaim(claim) {
		users.Insert(devicestate.OwnerPod(claim).UID)
	}
	for _, uid := range sets.List(users) {
		if waiting := s.unassigned(uid); waiting != nil && waiting.WaitsForEvent() {
			s.queue.Deactivate(waiting)
			s.enqueue(waiting, cmp.Or(s.cache.Nomination(uid), waiting.Info.Pod.Status.NominatedNodeName))
		}
	}
}

// reserveDevices assumes allocations for the pod's claims, until releaseDevices.
func (s *Scheduler) reserveDevices(pod *queue.Pod, node *framework.NodeInfo) error {
	plugin := s.profileOf(pod.Info.Pod).Devices
	if plugin == nil {
		return nil
	}
	reservation, err := plugin.Reserve(pod.Info, node, s.newShareID)
	if reservation != nil {
		s.claims.byPod[pod] = &claimBinding{Reservation: reservation, pod: pod, node: node.Node.Name}
	}
	return err
}

func (s *Scheduler) newShareID() types.UID {
	if s.env.Seed == nil {
		return uuid.NewUUID()
	}
	return s.env.Seed.UID("DeviceShare", "", "")
}

func (s *Scheduler) releaseDevices(pod *queue.Pod) {
	if b := s.claims.byPod[pod]; b != nil && !b.inFlight {
		s.stopWaiting(b)
		delete(s.claims.byPod, pod)
		b.Release()
	}
}

// bindWithClaims writes a pod's claims, and then binds the pod. If a device has binding conditions, it is called once
// for each of those steps.
func (s *Scheduler) bindWithClaims(ctx context.Context, b *claimBinding) {
	pod, write := b.pod.Info.Pod, !b.written
	profile, failure := s.profileOf(pod), b.failure
	ready, _ := b.Check(false)
	waits := write && !ready
	b.inFlight, b.written = true, true
	s.binding++
	s.async(func() error {
		err := failure
		if write {
			err = s.writeClaims(ctx, b.Reservation, pod)
		}
		switch {
		case err != nil:
			err = fmt.Errorf("running PreBind plugin %q: %w", devices.Name, err)
		case waits:
			s.announceNode(ctx, pod, b.node)
			s.record(pod, recorder.Event{
				About: pod, Type: corev1.EventTypeNormal, Reason: "BindingConditionsPending", Action: "Scheduling",
				Message: "waiting for binding conditions for device on node " + b.node,
			})
		default:
			err = s.bind(ctx, profile.Profile, pod, b.node)
		}
		if err != nil {
			s.undoClaims(ctx, b.Reservation, pod)
		}
		return cmp.Or(err, s.env.CatchUp(ctx))
	}, func(err error) {
		s.binding--
		b.inFlight = false
		if err == nil && waits && s.queue.Get(pod.UID) == b.pod {
			s.awaitConditions(b, profile.Devices.BindingTimeout)
			return
		}
		s.releaseDevices(b.pod)
		if err != nil {
			s.bindFailed(b.pod, err)
		} else if !waits {
			s.metrics.attempted(b.pod, resultScheduled)
		}
	})
}

func (s *Scheduler) writeClaims(ctx context.Context, reservation *devices.Reservation, pod *corev1.Pod) error {
	extended, err := s.claims.writer.Write(ctx, reservation)
	if extended == nil {
		return err
	}
	return s.setExtendedClaim(ctx, pod, extended)
}

func (s *Scheduler) setExtendedClaim(ctx context.Context, pod *corev1.Pod, claim *corev1.PodExtendedResourceClaimStatus) error {
	return s.updateStatus(ctx, pod, func(pod *corev1.Pod) *corev1.Pod {
		if resourceclaim.PodExtendedStatusEqual(pod.Status.ExtendedResourceClaimStatus, claim) {
			return nil
		}
		next := *pod
		next.Status.ExtendedResourceClaimStatus = claim
		return &next
	})
}

// undoClaims is only for a pod that will be tried again. The claim controller frees the claims of one that has ended.
func (s *Scheduler) undoClaims(ctx context.Context, reservation *devices.Reservation, pod *corev1.Pod) {
	err := s.env.CatchUp(ctx)
	if latest := s.pods.Get(pod.Namespace, pod.Name); err == nil && latest != nil && latest.UID == pod.UID && latest.Spec.NodeName == "" && podstate.Active(latest) {
		err = errors.Join(s.claims.writer.Undo(ctx, reservation), s.setExtendedClaim(ctx, pod, nil))
	}
	if err != nil && ctx.Err() == nil {
		s.env.Log.Error(err, "Cannot take back the reservations of a pod's claims", "pod", kube.KeyOf(pod))
	}
}

func (s *Scheduler) awaitConditions(b *claimBinding, timeout time.Duration) {
	b.timeout = s.env.Clock.NewTimer(clock.Exact, func() {
		s.inbox.post(func() { s.endConditionWait(b, errors.New("device binding timeout: context deadline exceeded")) })
	})
	b.timeout.Set(s.env.Clock.Now().Add(timeout))
	for _, claim := range b.Claims() {
		s.claims.waiting[claim] = append(s.claims.waiting[claim], b)
	}
	s.checkConditions(b)
}

func (s *Scheduler) checkConditions(b *claimBinding) {
	if done, err := b.Check(true); done || err != nil {
		s.endConditionWait(b, err)
	}
}

func (s *Scheduler) endConditionWait(b *claimBinding, failure error) {
	if b.timeout != nil {
		s.stopWaiting(b)
		b.failure = failure
		s.ready = append(s.ready, readyPod{b.pod, b.node})
	}
}

func (s *Scheduler) stopWaiting(b *claimBinding) {
	if b.timeout == nil {
		return
	}
	b.timeout.Stop()
	b.timeout = nil
	for _, claim := range b.Claims() {
		s.claims.waiting[claim] = slices.DeleteFunc(s.claims.waiting[claim], func(other *claimBinding) bool { return other == b })
		if len(s.claims.waiting[claim]) == 0 {
			delete(s.claims.waiting, claim)
		}
	}
}

// deallocate frees a claim that keeps its only pod from every node. The change to the claim then wakes the pod.
func (s *Scheduler) deallocate(ctx context.Context, waiting *queue.Pod, claim *resourcev1.ResourceClaim) {
	pod := waiting.Info.Pod
	s.async(func() error {
		if devicestate.IsExtendedClaim(claim) {
			if err := s.setExtendedClaim(ctx, pod, nil); err != nil {
				return err
			}
		}
		return devices.Deallocate(ctx, s.env.API, claim)
	}, func(err error) {
		if err != nil && s.unassigned(pod.UID) == waiting {
			s.retry(waiting, fmt.Errorf("running PostFilter plugin %q: %w", devices.Name, err))
		}
	})
}
