package scenarios

import (
	"slices"
	"testing"
	"time"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

// While the node is Unknown, the node controller would undo a pod's readiness.
func TestANodeThatReturnsIsReadyBeforeItsPods(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{Nodes: 1})
	cp.ApplyYAML(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 3, selector: {matchLabels: {app: web}},
		template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}}}`)
	cp.WaitReady("deployment/web")
	cp.Node("node-0").Stop()
	cp.Advance(2 * time.Minute)
	mark := cp.Mark()
	// This gives the pods time to go first.
	cp.Inject(controlplane.Fault{Verb: "update", Resource: "nodes/status", Status: 500, Times: 3})
	cp.Node("node-0").Start()
	cp.Settle()
	cp.WaitReady("deployment/web")
	writes := cp.History(cptest.Filter{User: "system:node:node-0", Since: mark})
	first := slices.IndexFunc(writes, func(w control.Write) bool { return w.Revision != 0 && w.Object.Subresource == "status" })
	if first < 0 || writes[first].Object.Resource != "nodes" {
		t.Errorf("the first status that the kubelet posted is not its node's: %v", writes)
	}
}
