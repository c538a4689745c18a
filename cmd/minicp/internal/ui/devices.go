package ui

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/devicestate"
)

// followDevices returns the informers of ResourceSlices and ResourceClaims, or none if the cluster does not serve them or
// the user may not read them.
func (m *mirror) followDevices(ctx context.Context) ([]cache.SharedIndexInformer, error) {
	one := metav1.ListOptions{Limit: 1}
	_, err := m.client.ResourceV1().ResourceSlices().List(ctx, one)
	if err == nil {
		_, err = m.client.ResourceV1().ResourceClaims("").List(ctx, one)
	}
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	m.slices, m.claims = m.factory.Resource().V1().ResourceSlices().Informer(), m.factory.Resource().V1().ResourceClaims().Informer()
	return []cache.SharedIndexInformer{m.slices, m.claims}, err
}

// deviceCount is how many of a driver's devices a node has, and how many of them are allocated.
type deviceCount struct{ allocated, total float64 }

// nodeDevices has the counts of one node, under names such as "gpu.example.com devices".
type nodeDevices map[corev1.ResourceName]deviceCount

// devicesByNode counts the devices that belong to one node. Those that several nodes can reach are left out.
func (m *mirror) devicesByNode() map[string]nodeDevices {
	if m.slices == nil {
		return nil
	}
	allocated := sets.New[devicestate.ID]()
	for _, obj := range m.claims.GetStore().List() {
		for _, result := range devicestate.Results(obj.(*resourcev1.ResourceClaim).Status.Allocation) {
			if !ptr.Deref(result.AdminAccess, false) {
				allocated.Insert(devicestate.IDOf(&result))
			}
		}
	}
	pools := map[devicestate.ID][]*resourcev1.ResourceSlice{}
	for _, obj := range m.slices.GetStore().List() {
		slice := obj.(*resourcev1.ResourceSlice)
		pool := devicestate.ID{Driver: slice.Spec.Driver, Pool: slice.Spec.Pool.Name}
		pools[pool] = append(pools[pool], slice)
	}
	byNode := map[string]nodeDevices{}
	for id, pool := range pools {
		name := corev1.ResourceName(id.Driver + " devices")
		for _, slice := range devicestate.Current(pool) {
			for _, device := range slice.Spec.Devices {
				node := ptr.Deref(slice.Spec.NodeName, ptr.Deref(device.NodeName, ""))
				if byNode[node] == nil {
					byNode[node] = nodeDevices{}
				}
				count := byNode[node][name]
				count.total++
				if id.Device = device.Name; allocated.Has(id) {
					count.allocated++
				}
				byNode[node][name] = count
			}
		}
	}
	return byNode
}
