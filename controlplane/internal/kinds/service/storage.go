package service

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/util/dryrun"

	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// services serves Service, with a ledger of what is allocated.
//
// The stored Services are the truth: the ledger is read from them at the first write, so it needs no
// storage of its own. A request reserves what it assigns, and when it ends, whether it wrote or not,
// the ledger takes over what its Service has in storage.
type services struct {
	*registry.Store[*corev1.Service]
	host      *registry.Host
	addresses *registry.Store[*networkingv1.IPAddress]
	cidrs     *registry.Store[*networkingv1.ServiceCIDR]

	mu       sync.Mutex
	holders  map[slot]types.NamespacedName // nil until loaded
	held     map[types.NamespacedName][]slot
	reserved map[slot]*request
}

// request is one write, which storage may try several times.
type request struct {
	service types.NamespacedName
	dryRun  bool
}

type requestKey struct{}

const addressManager = "ipallocator.k8s.io"

func newStorage(host *registry.Host, store *registry.Store[*corev1.Service]) *services {
	s := &services{
		Store: store, host: host, reserved: map[slot]*request{},
		addresses: registry.StoreOf[*networkingv1.IPAddress](host, networkingv1.Resource("ipaddresses")),
		cidrs:     registry.StoreOf[*networkingv1.ServiceCIDR](host, networkingv1.Resource("servicecidrs")),
	}
	finished := func(context.Context, bool) {} // it runs before the write, too early to settle
	store.BeginCreate = func(ctx context.Context, obj runtime.Object, _ *metav1.CreateOptions) (genericregistry.FinishFunc, error) {
		return finished, s.assign(ctx, obj.(*corev1.Service), nil)
	}
	store.BeginUpdate = func(ctx context.Context, obj, old runtime.Object, _ *metav1.UpdateOptions) (genericregistry.FinishFunc, error) {
		return finished, s.assign(ctx, obj.(*corev1.Service), old.(*corev1.Service))
	}
	store.AfterDelete = func(obj runtime.Object, options *metav1.DeleteOptions) {
		s.settle(&request{keyOf(obj.(*corev1.Service)), dryrun.IsDryRun(options.DryRun)})
	}
	return s
}

func keyOf(svc *corev1.Service) types.NamespacedName {
	return types.NamespacedName{Namespace: svc.Namespace, Name: svc.Name}
}

func within(namespace string) context.Context {
	return apirequest.WithNamespace(context.Background(), namespace)
}

func (s *services) Create(ctx context.Context, obj runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	r := &request{dryRun: dryrun.IsDryRun(options.DryRun)}
	defer s.settle(r)
	return s.Store.Create(context.WithValue(ctx, requestKey{}, r), obj, admit, options)
}

func (s *services) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, admitCreate rest.ValidateObjectFunc,
	admitUpdate rest.ValidateObjectUpdateFunc, allowCreate bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	r := &request{dryRun: dryrun.IsDryRun(options.DryRun)}
	defer s.settle(r)
	return s.Store.Update(context.WithValue(ctx, requestKey{}, r), name, info, admitCreate, admitUpdate, allowCreate, options)
}

func (s *services) assign(ctx context.Context, svc, old *corev1.Service) error {
	r, _ := ctx.Value(requestKey{}).(*request)
	if r == nil {
		return nil // an update of status
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.load(); err != nil {
		return err
	}
	r.service = types.NamespacedName{Namespace: apirequest.NamespaceValue(ctx), Name: svc.Name}
	return assignment{svc: svc, ranges: s.ranges, family: familyOf(s.host.ServiceRange.Addr()), take: func(wanted slot) bool {
		if holder, held := s.holders[wanted]; held && (old == nil || holder != r.service) || cmp.Or(s.reserved[wanted], r) != r {
			return false
		}
		if !r.dryRun {
			s.reserved[wanted] = r
		}
		return true
	}}.run(old)
}

func (s *services) ranges(yield func(netip.Prefix) bool) {
	if !yield(s.host.ServiceRange) {
		return
	}
	list, err := s.cidrs.List(within(""), nil)
	if err != nil {
		utilruntime.HandleError(fmt.Errorf("listing ServiceCIDRs: %w", err))
		return
	}
	for _, item := range list.(*networkingv1.ServiceCIDRList).Items {
		for _, text := range item.Spec.CIDRs {
			prefix, err := netip.ParsePrefix(text)
			if err == nil && item.DeletionTimestamp == nil && prefix.Addr().Is4() == s.host.ServiceRange.Addr().Is4() && !yield(prefix) {
				return
			}
		}
	}
}

// load reads the ledger if it has not been read, and mends the IPAddresses that a crash left out of step.
func (s *services) load() error {
	if s.holders != nil {
		return nil
	}
	stored, err := s.List(within(""), nil)
	if err != nil {
		return err
	}
	shown, err := s.addresses.List(within(""), nil)
	if err != nil {
		return err
	}
	s.holders, s.held = map[slot]types.NamespacedName{}, map[types.NamespacedName][]slot{}
	for _, item := range shown.(*networkingv1.IPAddressList).Items {
		if address, err := netip.ParseAddr(item.Name); err == nil && item.Labels[networkingv1.LabelManagedBy] == addressManager {
			key := types.NamespacedName{Namespace: item.Spec.ParentRef.Namespace, Name: item.Spec.ParentRef.Name}
			s.holders[slot{address: address}], s.held[key] = key, append(s.held[key], slot{address: address})
		}
	}
	actual := map[types.NamespacedName][]slot{}
	for _, svc := range stored.(*corev1.ServiceList).Items {
		actual[keyOf(&svc)] = slotsOf(&svc)
	}
	for key := range s.held {
		if actual[key] == nil {
			s.hold(key, nil)
		}
	}
	for key, slots := range actual {
		s.hold(key, slots)
	}
	return nil
}

// settle ends a request. Reading under the lock puts concurrent writes of one Service in order.
func (s *services) settle(r *request) {
	if r.dryRun {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.service.Name != "" && len(content.IsPathSegmentName(r.service.Name)) == 0 && s.load() == nil {
		switch obj, err := s.Get(within(r.service.Namespace), r.service.Name, &metav1.GetOptions{}); {
		case err == nil:
			s.hold(r.service, slotsOf(obj.(*corev1.Service)))
		case apierrors.IsNotFound(err):
			s.hold(r.service, nil)
		default:
			s.holders = nil // the next write reads it all again
		}
	}
	maps.DeleteFunc(s.reserved, func(_ slot, by *request) bool { return by == r })
}

// hold records all that a Service has.
func (s *services) hold(key types.NamespacedName, slots []slot) {
	for _, before := range s.held[key] {
		if !slices.Contains(slots, before) && s.holders[before] == key {
			delete(s.holders, before)
			s.show(before.address, nil)
		}
	}
	for _, now := range slots {
		if s.holders[now] != key {
			s.holders[now] = key
			s.show(now.address, &key)
		}
	}
	if s.held[key] = slots; len(slots) == 0 {
		delete(s.held, key)
	}
}

// show makes the IPAddress of an address, or deletes it if nothing holds the address.
func (s *services) show(address netip.Addr, holder *types.NamespacedName) {
	var err error
	switch {
	case !address.IsValid():
	case holder == nil:
		_, _, err = s.addresses.Delete(within(""), address.String(), rest.ValidateAllObjectFunc, &metav1.DeleteOptions{})
	default:
		obj := &networkingv1.IPAddress{
			ObjectMeta: metav1.ObjectMeta{Name: address.String(), Labels: map[string]string{
				networkingv1.LabelIPAddressFamily: string(familyOf(address)), networkingv1.LabelManagedBy: addressManager,
			}},
			Spec: networkingv1.IPAddressSpec{ParentRef: &networkingv1.ParentReference{Resource: "services", Namespace: holder.Namespace, Name: holder.Name}},
		}
		if err = s.host.Track(obj, networkingv1.SchemeGroupVersion.WithKind("IPAddress")); err != nil {
			break
		}
		_, err = s.addresses.Create(within(""), obj, nil, &metav1.CreateOptions{})
	}
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsAlreadyExists(err) {
		utilruntime.HandleError(fmt.Errorf("writing IPAddress %s: %w", address, err))
	}
}
