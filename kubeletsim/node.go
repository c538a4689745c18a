package kubeletsim

import (
	"cmp"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/minicp-dev/minicp/controllers/reconcile"
)

const (
	leaseSeconds = 40
	renewEvery   = 10 * time.Second
)

func internalAddress(node *corev1.Node) string {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address
		}
	}
	return ""
}

func (f *Fleet) planNode(now time.Time, name string) (p reconcile.Plan) {
	node := f.nodes.Get("", name)
	if !f.plays(node) {
		return p
	}
	lease := f.leases.Get(corev1.NamespaceNodeLease, name)
	if lease != nil && lease.Spec.RenewTime != nil && now.Sub(lease.Spec.RenewTime.Time) < renewEvery {
		p.WakeAt(lease.Spec.RenewTime.Add(renewEvery))
	} else {
		p.Add(renewal(now, node, lease))
		p.WakeAt(now.Add(renewEvery))
	}
	if labelled := withWellKnownLabels(node); labelled != nil {
		p.Then(reconcile.Update(labelled))
		return p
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
	// A node that a user made keeps what it says, and gets the rest.
	status.Capacity = filled(filled(status.Capacity, status.Allocatable), defaultCapacity())
	status.Allocatable = filled(status.Allocatable, status.Capacity)
	if internalAddress(node) == "" {
		status.Addresses = append(status.Addresses,
			corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: f.addresses.assign(types.UID(node.Name), nodeRange)},
			corev1.NodeAddress{Type: corev1.NodeHostName, Address: node.Name})
	}
	if status.NodeInfo.KubeletVersion == "" {
		status.NodeInfo = corev1.NodeSystemInfo{
			KubeletVersion: f.config.Version, KernelVersion: "none",
			OperatingSystem: cmp.Or(node.Labels[corev1.LabelOSStable], "linux"), Architecture: cmp.Or(node.Labels[corev1.LabelArchStable], "amd64"),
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

func filled(own, defaults corev1.ResourceList) corev1.ResourceList {
	list := corev1.ResourceList{}
	maps.Copy(list, defaults)
	maps.Copy(list, own)
	return list
}

// withWellKnownLabels gives an adopted node the labels that every kubelet sets. It returns nil if it has them.
func withWellKnownLabels(node *corev1.Node) *corev1.Node {
	next := *node
	next.Labels = map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"}
	if validation.IsValidLabelValue(node.Name) == nil {
		next.Labels[corev1.LabelHostname] = node.Name
	}
	if maps.Copy(next.Labels, node.Labels); len(next.Labels) == len(node.Labels) {
		return nil
	}
	return &next
}
