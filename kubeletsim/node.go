package kubeletsim

import (
	"cmp"
	"maps"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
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
	if !f.manages(node) {
		return p
	}
	lease := f.leases.Get(corev1.NamespaceNodeLease, name)
	if lease != nil && lease.Spec.RenewTime != nil && now.Sub(lease.Spec.RenewTime.Time) < renewEvery {
		p.RequeueAt(lease.Spec.RenewTime.Add(renewEvery))
	} else {
		p.Add(renewal(now, node, lease))
		p.RequeueAt(now.Add(renewEvery))
	}
	annotated := cmp.Or(f.withAttachAnnotation(node), node)
	if updated := cmp.Or(withWellKnownLabels(annotated), annotated); updated != node {
		p.Then(reconcile.Update(updated))
		return p
	}
	next := *node
	next.Status = f.nodeStatus(node)
	if imported.Frozen(node) {
		next.Status.Capacity, next.Status.Allocatable = node.Status.Capacity, node.Status.Allocatable
		if !equality.Semantic.DeepEqual(&next.Status, &node.Status) {
			p.Then(reconcile.UpdateStatus(&next))
		}
		return p
	}
	if equality.Semantic.DeepEqual(&next.Status, &node.Status) && !reportDue(now, node) {
		return p
	}
	changed := reportConditions(now, &next.Status)
	p.Then(reconcile.UpdateStatus(&next))
	for _, reason := range changed {
		event := recorder.Normal(node, reason, "Node %s status is now: %s", node.Name, reason)
		event.Host = node.Name
		p.Record(event)
	}
	return p
}

// nodeResourcesChanged retries the pods that wait for resources on a node whose allocatable has changed.
func (f *Fleet) nodeResourcesChanged(old, node *corev1.Node) {
	if node == nil {
		f.images.forget(old.Name)
	} else if old != nil && !maps.EqualFunc(old.Status.Allocatable, node.Status.Allocatable, resource.Quantity.Equal) {
		f.needResources.wake(node.Name, f.podRunner)
	}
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

// withWellKnownLabels returns a copy of the node with the labels that every kubelet sets, or nil if it has them all.
func withWellKnownLabels(node *corev1.Node) *corev1.Node {
	next := *node
	os, arch := platform(node)
	next.Labels = map[string]string{corev1.LabelOSStable: os, corev1.LabelArchStable: arch}
	if validation.IsValidLabelValue(node.Name) == nil {
		next.Labels[corev1.LabelHostname] = node.Name
	}
	if maps.Copy(next.Labels, node.Labels); len(next.Labels) == len(node.Labels) {
		return nil
	}
	return &next
}
