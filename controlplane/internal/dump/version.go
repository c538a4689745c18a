package dump

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/emulation"
	"github.com/minicp-dev/minicp/internal/features"
)

// KubernetesVersion returns that of the newest kubelet, since none may be newer than its API server. It is zero if no node has one.
func (d *Dump) KubernetesVersion() (newest features.Minor) {
	for _, it := range d.items {
		if it.kind != corev1.SchemeGroupVersion.WithKind("Node") {
			continue
		}
		var node struct {
			Status struct {
				NodeInfo corev1.NodeSystemInfo `json:"nodeInfo"`
			} `json:"status"`
		}
		_ = json.Unmarshal(it.json, &node) // Prepare reports a node that does not decode.
		minor, _ := emulation.ParseMinor(node.Status.NodeInfo.KubeletVersion)
		newest = max(newest, minor)
	}
	return newest
}
