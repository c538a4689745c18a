package bench

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/nodedevices"
)

// devicesPerNode is raised if the pods would not fit.
const devicesPerNode = 8

// devices publishes the devices itself, as a driver would, so that it runs on any cluster.
func devices(ctx context.Context, r *run) error {
	group := nodedevices.Group{Driver: r.namespace + ".minicp.dev", Count: max(devicesPerNode, (r.Size+r.Nodes-1)/max(r.Nodes, 1))}
	if err := r.publish(ctx, group); err != nil {
		return err
	}
	claims := &resourcev1.ResourceClaimTemplate{ObjectMeta: r.meta("device")}
	claims.Spec.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "device", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: group.Driver}}}
	if _, err := r.client.ResourceV1().ResourceClaimTemplates(r.namespace).Create(ctx, claims, metav1.CreateOptions{}); err != nil {
		return err
	}
	err := deployment(func(spec *corev1.PodSpec) {
		spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device", ResourceClaimTemplateName: &claims.Name}}
		spec.Containers[0].Resources.Claims = []corev1.ResourceClaim{{Name: "device"}}
	})(ctx, r)
	if err != nil {
		return err
	}
	return r.checkDevices(ctx)
}

// publish gives every node the group's devices, and creates their class.
func (r *run) publish(ctx context.Context, group nodedevices.Group) error {
	classes, published := r.client.ResourceV1().DeviceClasses(), r.client.ResourceV1().ResourceSlices()
	r.removeLater(classes.DeleteCollection)
	r.removeLater(published.DeleteCollection)
	class := group.Class()
	class.ObjectMeta = r.meta(class.Name)
	if _, err := classes.Create(ctx, class, metav1.CreateOptions{}); err != nil {
		return err
	}
	nodes, err := r.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	return r.inParallel(ctx, len(nodes.Items), func(ctx context.Context, i int) error {
		for j, spec := range nodedevices.Slices(nodes.Items[i].Name, []nodedevices.Group{group}) {
			slice := &resourcev1.ResourceSlice{ObjectMeta: r.meta(fmt.Sprintf("%s-%d-%d", r.namespace, i, j)), Spec: spec}
			if _, err := published.Create(ctx, slice, metav1.CreateOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
}

// checkDevices verifies that each pod has a device of its own, on its node.
func (r *run) checkDevices(ctx context.Context) error {
	claims, err := r.client.ResourceV1().ResourceClaims(r.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	taken, nodeFor := sets.New[devicestate.ID](), map[types.UID]string{}
	for _, claim := range claims.Items {
		results := devicestate.Results(claim.Status.Allocation)
		if len(results) != 1 || len(claim.Status.ReservedFor) != 1 || taken.Has(devicestate.IDOf(&results[0])) {
			return fmt.Errorf("wrong end state: claim %s does not have one pod and a device of its own", claim.Name)
		}
		taken.Insert(devicestate.IDOf(&results[0]))
		nodeFor[claim.Status.ReservedFor[0].UID] = results[0].Pool
	}
	return r.checkPods(ctx, r.Size, func(pod *corev1.Pod) error {
		if nodeFor[pod.UID] != pod.Spec.NodeName {
			return fmt.Errorf("wrong end state: pod %s has no device on its node", pod.Name)
		}
		return nil
	})
}
