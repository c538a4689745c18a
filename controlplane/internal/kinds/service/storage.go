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
	"k8s.io/apimachinery/pkg/api/meta"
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
	"github.com/minicp-dev/minicp/internal/informer"
)

// services serves Service, and keeps a table of the allocated cluster IPs and node ports.
//
// The table is not persisted: it is rebuilt from the stored Services at the first write. For
// example, a create that gets 10.96.0.20 first reserves it, so that no concurrent request can.
// When the request ends, finish reads the Service back. If it was stored, it becomes the
// address's owner and the IPAddress is created. Either way the reservation is dropped.
type services struct {
	*registry.Store[*corev1.Service]
	host      *registry.Host
	addresses *registry.Store[*networkingv1.IPAddress]
	ipCache   informer.Cache[*networkingv1.IPAddress]
	cidrs     informer.Cache[*networkingv1.ServiceCIDR]

	mu       sync.Mutex
	owners   map[allocation]types.NamespacedName // nil until loaded
	held     map[types.NamespacedName][]allocation
	reserved map[allocation]*request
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
		Store: store, host: host, reserved: map[allocation]*request{},
		addresses: registry.StoreOf[*networkingv1.IPAddress](host, networkingv1.Resource("ipaddresses")),
		ipCache:   informer.CacheOf[*networkingv1.IPAddress](host.Informers.Networking().V1().IPAddresses()),
		cidrs:     informer.CacheOf[*networkingv1.ServiceCIDR](host.Informers.Networking().V1().ServiceCIDRs()),
	}
	finished := func(context.Context, bool) {} // the library calls this too early to read the result back
	store.BeginCreate = func(ctx context.Context, obj runtime.Object, _ *metav1.CreateOptions) (genericregistry.FinishFunc, error) {
		return finished, s.assign(ctx, obj.(*corev1.Service), nil)
	}
	store.BeginUpdate = func(ctx context.Context, obj, old runtime.Object, _ *metav1.UpdateOptions) (genericregistry.FinishFunc, error) {
		return finished, s.assign(ctx, obj.(*corev1.Service), old.(*corev1.Service))
	}
	store.AfterDelete = func(obj runtime.Object, options *metav1.DeleteOptions) {
		s.finish(&request{keyOf(obj.(*corev1.Service)), dryrun.IsDryRun(options.DryRun)})
	}
	return s
}

func keyOf(svc *corev1.Service) types.NamespacedName {
	return types.NamespacedName{Namespace: svc.Namespace, Name: svc.Name}
}

func inNamespace(namespace string) context.Context {
	return apirequest.WithNamespace(context.Background(), namespace)
}

func (s *services) Create(ctx context.Context, obj runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	r := &request{dryRun: dryrun.IsDryRun(options.DryRun)}
	defer s.finish(r)
	return s.Store.Create(context.WithValue(ctx, requestKey{}, r), obj, admit, options)
}

func (s *services) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, admitCreate rest.ValidateObjectFunc,
	admitUpdate rest.ValidateObjectUpdateFunc, allowCreate bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	r := &request{dryRun: dryrun.IsDryRun(options.DryRun)}
	defer s.finish(r)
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
	return allocator{svc: svc, seed: s.host.Seed, dryRun: r.dryRun, ranges: s.ranges, family: familyOf(s.host.ServiceRange.Addr()), reserve: func(wanted allocation) bool {
		if owner, held := s.owners[wanted]; held && (old == nil || owner != r.service) || cmp.Or(s.reserved[wanted], r) != r {
			return false
		}
		if wanted.address.IsValid() && s.ipCache.Get("", wanted.address.String()) != nil {
			return false // A user has created the IPAddress.
		}
		if !r.dryRun {
			s.reserved[wanted] = r
		}
		return true
	}}.run(old)
}

// ranges yields the cluster's own range, and then those of the other ServiceCIDRs that are ready.
func (s *services) ranges(yield func(netip.Prefix) bool) {
	ready := func(cidr *networkingv1.ServiceCIDR) bool {
		return cidr.DeletionTimestamp == nil && !meta.IsStatusConditionFalse(cidr.Status.Conditions, networkingv1.ServiceCIDRConditionReady)
	}
	if own := s.cidrs.Get("", "kubernetes"); (own == nil || ready(own)) && !yield(s.host.ServiceRange) {
		return
	}
	for _, cidr := range slices.SortedFunc(slices.Values(s.cidrs.List()), func(a, b *networkingv1.ServiceCIDR) int { return cmp.Compare(a.Name, b.Name) }) {
		for _, text := range cidr.Spec.CIDRs {
			prefix, err := netip.ParsePrefix(text)
			if err == nil && ready(cidr) && prefix.Addr().Is4() == s.host.ServiceRange.Addr().Is4() && !yield(prefix) {
				return
			}
		}
	}
}

// load builds the table on first use, and repairs IPAddresses that a crash left missing or orphaned.
func (s *services) load() error {
	if s.owners != nil {
		return nil
	}
	stored, err := s.List(inNamespace(""), nil)
	if err != nil {
		return err
	}
	ipAddresses, err := s.addresses.List(inNamespace(""), nil)
	if err != nil {
		return err
	}
	s.owners, s.held = map[allocation]types.NamespacedName{}, map[types.NamespacedName][]allocation{}
	for _, item := range ipAddresses.(*networkingv1.IPAddressList).Items {
		if address, err := netip.ParseAddr(item.Name); err == nil && item.Labels[networkingv1.LabelManagedBy] == addressManager {
			key := types.NamespacedName{Namespace: item.Spec.ParentRef.Namespace, Name: item.Spec.ParentRef.Name}
			s.owners[allocation{address: address}], s.held[key] = key, append(s.held[key], allocation{address: address})
		}
	}
	actual := map[types.NamespacedName][]allocation{}
	for _, svc := range stored.(*corev1.ServiceList).Items {
		actual[keyOf(&svc)] = allocationsOf(&svc)
	}
	for key := range s.held {
		if actual[key] == nil {
			s.setAllocations(key, nil)
		}
	}
	for key, allocations := range actual {
		s.setAllocations(key, allocations)
	}
	return nil
}

// finish ends a request. Reading under the lock puts concurrent writes of one Service in order.
func (s *services) finish(r *request) {
	if r.dryRun {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.service.Name != "" && len(content.IsPathSegmentName(r.service.Name)) == 0 && s.load() == nil {
		switch obj, err := s.Get(inNamespace(r.service.Namespace), r.service.Name, &metav1.GetOptions{}); {
		case err == nil:
			s.setAllocations(r.service, allocationsOf(obj.(*corev1.Service)))
		case apierrors.IsNotFound(err):
			s.setAllocations(r.service, nil)
		default:
			s.owners = nil // the next write reads it all again
		}
	}
	maps.DeleteFunc(s.reserved, func(_ allocation, by *request) bool { return by == r })
}

// setAllocations replaces a Service's entries in the table.
func (s *services) setAllocations(key types.NamespacedName, allocations []allocation) {
	for _, before := range s.held[key] {
		if !slices.Contains(allocations, before) && s.owners[before] == key {
			delete(s.owners, before)
			s.syncIPAddress(before.address, nil)
		}
	}
	for _, now := range allocations {
		if s.owners[now] != key {
			s.owners[now] = key
			s.syncIPAddress(now.address, &key)
		}
	}
	if s.held[key] = allocations; len(allocations) == 0 {
		delete(s.held, key)
	}
}

// syncIPAddress creates the IPAddress of an address, or deletes it if the address has no owner.
func (s *services) syncIPAddress(address netip.Addr, owner *types.NamespacedName) {
	var err error
	switch {
	case !address.IsValid():
	case owner == nil:
		_, _, err = s.addresses.Delete(inNamespace(""), address.String(), rest.ValidateAllObjectFunc, &metav1.DeleteOptions{})
	default:
		obj := &networkingv1.IPAddress{
			ObjectMeta: metav1.ObjectMeta{Name: address.String(), Labels: map[string]string{
				networkingv1.LabelIPAddressFamily: string(familyOf(address)), networkingv1.LabelManagedBy: addressManager,
			}},
			Spec: networkingv1.IPAddressSpec{ParentRef: &networkingv1.ParentReference{Resource: "services", Namespace: owner.Namespace, Name: owner.Name}},
		}
		if err = s.host.SetManagedFields(obj, networkingv1.SchemeGroupVersion.WithKind("IPAddress")); err != nil {
			break
		}
		_, err = s.addresses.Create(inNamespace(""), obj, nil, &metav1.CreateOptions{})
	}
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsAlreadyExists(err) {
		utilruntime.HandleError(fmt.Errorf("writing IPAddress %s: %w", address, err))
	}
}
