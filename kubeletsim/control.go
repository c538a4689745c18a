package kubeletsim

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/nodestate"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// Kubelets are controlled through annotations on their Node. So a command needs permission to patch the node, reaches a
// fleet in any process, and survives a restart.
const (
	// managedAnnotation is "false" on a node that gets no hollow kubelet.
	managedAnnotation = "minicp.dev/managed"
	// fleetAnnotation names the fleet that registered a node, if that is not the cluster's own.
	fleetAnnotation = "minicp.dev/fleet"
	// stoppedAnnotation is "true" while the kubelet is stopped.
	stoppedAnnotation = "minicp.dev/stopped"
	// restartAnnotation restarts the kubelet whenever it changes.
	restartAnnotation = "minicp.dev/restart"
	forgetSuffix      = ",forget-probes"
)

// Command is an instruction to a node's kubelet.
type Command int

// The commands.
const (
	Stop Command = iota
	Start
	Restart
	RestartForgettingProbes
)

// SendCommand sends a command to a node's kubelet, in whichever process that runs.
func SendCommand(ctx context.Context, nodes typedcorev1.NodeInterface, name string, command Command) error {
	node, err := nodes.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if node.Annotations[managedAnnotation] == "false" {
		return fmt.Errorf(`node %q has no hollow kubelet: it is annotated %s: "false"`, name, managedAnnotation)
	}
	var patch struct {
		Metadata struct {
			Annotations map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	annotations := map[string]*string{stoppedAnnotation: nil, imported.FrozenAnnotation: nil}
	switch command {
	case Stop:
		annotations[stoppedAnnotation] = new("true")
	case Restart:
		annotations[restartAnnotation] = new(rand.String(8))
	case RestartForgettingProbes:
		annotations[restartAnnotation] = new(rand.String(8) + forgetSuffix)
	case Start:
	}
	patch.Metadata.Annotations = annotations
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = nodes.Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{})
	return err
}

// Stopped reports whether a node's kubelet has been told to stop.
func Stopped(node *corev1.Node) bool { return node.Annotations[stoppedAnnotation] == "true" }

// Simulated reports whether a node is meant to have a hollow kubelet.
func Simulated(node *corev1.Node) bool { return node.Annotations[managedAnnotation] != "false" }

func (f *Fleet) manages(node *corev1.Node) bool {
	return node != nil && Simulated(node) && node.Annotations[fleetAnnotation] == f.config.Name && !Stopped(node)
}

// activeNode returns the node if this fleet runs its kubelet and the node has an address, and nil otherwise.
func (f *Fleet) activeNode(name string) *corev1.Node {
	if node := f.nodes.Get("", name); f.manages(node) && internalAddress(node) != "" {
		return node
	}
	return nil
}

func (f *Fleet) nodeChanged(old, node *corev1.Node) {
	if node == nil {
		f.addresses.set(types.UID(old.Name), "")
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.restarted, old.Name)
		return
	}
	if address := internalAddress(node); address != "" {
		f.addresses.set(types.UID(node.Name), address)
	}
	if !f.manages(node) {
		return
	}
	f.nodeRunner.Add(node.Name)
	if old != nil && f.manages(old) && old.Annotations[restartAnnotation] == node.Annotations[restartAnnotation] &&
		internalAddress(old) == internalAddress(node) {
		if isLost(old) && !isLost(node) {
			for _, pod := range f.podsOn(node.Name) {
				f.podRunner.Add(kube.KeyOf(pod))
			}
		}
		return
	}
	pods := f.podsOn(node.Name)
	if old != nil && internalAddress(old) != "" {
		f.recordKubeletStart(node, pods, old.Annotations[restartAnnotation] != node.Annotations[restartAnnotation])
	}
	for _, pod := range pods {
		f.podRunner.Add(kube.KeyOf(pod))
	}
}

// isLost reports whether the node controller has given up on a node's kubelet, and so keeps its pods unready.
func isLost(node *corev1.Node) bool {
	return nodestate.Condition(node, corev1.NodeReady).Status == corev1.ConditionUnknown
}

// recordKubeletStart records a kubelet's start. There is no state to rebuild, because every sync of a pod starts from
// its status and its checkpoint.
func (f *Fleet) recordKubeletStart(node *corev1.Node, pods []*corev1.Pod, requested bool) {
	event := recorder.Normal(node, "Starting", "Starting kubelet.")
	event.Host = node.Name
	f.env.Record(event)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.restarted[node.Name] = f.env.Clock.Now()
	if requested && strings.HasSuffix(node.Annotations[restartAnnotation], forgetSuffix) || features.Enabled(features.ChangeContainerStatusOnKubeletRestart) {
		for _, pod := range pods {
			f.forgetProbes.Insert(pod.UID)
		}
	}
}
