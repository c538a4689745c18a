package kubeletsim

import (
	"context"
	"fmt"
	"hash/fnv"
	"net/netip"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controllers/reconcile"
)

const (
	leaseSeconds = 40
	renewEvery   = 10 * time.Second
)

// Register makes those of the nodes node-0 to node-(count-1) that are missing.
func (f *Fleet) Register(ctx context.Context, count int) error {
	var plan reconcile.Plan
	for i := range count {
		name := fmt.Sprintf("node-%d", i)
		if f.nodes.Get("", name) != nil {
			continue
		}
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
			corev1.LabelTopologyZone: fmt.Sprintf("zone-%d", i%3),
		}}}
		node.Status = f.nodeStatus(f.env.Clock.Now(), node)
		plan.Add(reconcile.Create(node))
	}
	return f.env.Execute(ctx, plan)
}

func ready(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func (f *Fleet) planNode(now time.Time, name string) (p reconcile.Plan) {
	node := f.running(name)
	if node == nil {
		return p
	}
	lease := f.leases.Get(corev1.NamespaceNodeLease, name)
	if lease != nil && lease.Spec.RenewTime != nil && now.Sub(lease.Spec.RenewTime.Time) < renewEvery {
		p.WakeAt(lease.Spec.RenewTime.Add(renewEvery))
	} else {
		p.Add(renewal(now, node, lease))
		p.WakeAt(now.Add(renewEvery))
	}
	next := *node
	if next.Status = f.nodeStatus(now, node); !equality.Semantic.DeepEqual(next.Status, node.Status) {
		p.Then(reconcile.UpdateStatus(&next))
	}
	return p
}

func renewal(now time.Time, node *corev1.Node, old *coordinationv1.Lease) reconcile.Write {
	lease, write := coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: node.Name}}, reconcile.Create
	if old != nil {
		lease, write = *old, reconcile.Update
	}
	lease.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
	lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: &node.Name, LeaseDurationSeconds: new(int32(leaseSeconds)), RenewTime: new(metav1.NewMicroTime(now))}
	return write(&lease)
}

func (f *Fleet) nodeStatus(now time.Time, node *corev1.Node) corev1.NodeStatus {
	status := *node.Status.DeepCopy()
	if len(status.Capacity) == 0 {
		status.Capacity = corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("32"), corev1.ResourceMemory: resource.MustParse("256Gi"),
			corev1.ResourcePods: resource.MustParse("110"), corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"),
		}
	}
	if len(status.Allocatable) == 0 {
		status.Allocatable = status.Capacity
	}
	if len(status.Addresses) == 0 {
		hash := fnv.New32a()
		hash.Write([]byte(node.Name))
		sum := hash.Sum(nil)
		status.Addresses = []corev1.NodeAddress{
			{Type: corev1.NodeInternalIP, Address: netip.AddrFrom4([4]byte{10, sum[0] & 63, sum[1], sum[2]}).String()},
			{Type: corev1.NodeHostName, Address: node.Name},
		}
	}
	if status.NodeInfo.KubeletVersion == "" {
		status.NodeInfo = corev1.NodeSystemInfo{
			KubeletVersion: f.config.Version, OperatingSystem: "linux", Architecture: "amd64",
			OSImage: "minicp hollow node", ContainerRuntimeVersion: "minicp://hollow",
		}
	}
	for _, want := range []corev1.NodeCondition{
		{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientMemory", Message: "kubelet has sufficient memory available"},
		{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNoDiskPressure", Message: "kubelet has no disk pressure"},
		{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientPID", Message: "kubelet has sufficient PID available"},
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "kubelet is posting ready status"},
	} {
		want.LastHeartbeatTime, want.LastTransitionTime = metav1.NewTime(now), metav1.NewTime(now)
		switch i := slices.IndexFunc(status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == want.Type }); {
		case i < 0:
			status.Conditions = append(status.Conditions, want)
		case status.Conditions[i].Status != want.Status:
			status.Conditions[i] = want
		}
	}
	return status
}
