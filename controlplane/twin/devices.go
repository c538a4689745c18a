package twin

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/prose"
	"github.com/minicp-dev/minicp/internal/suggest"
)

var deviceClaimNotFound = regexp.MustCompile(`^(resourceclaim|resourceclaimtemplate)\.resource\.k8s\.io "(.+)" not found`)

// missingDeviceClaim names the ResourceClaim or the template that a gated pod waits for, if that does not exist.
func (j judgement) missingDeviceClaim() string {
	match := deviceClaimNotFound.FindStringSubmatch(strings.Join(j.explanation.Failures[0].Reasons, ""))
	if match == nil {
		return ""
	}
	var names []string
	for _, obj := range j.s.env.Catalog.List(resourcev1.Resource(match[1]+"s"), j.pod.Namespace) {
		// A generated claim differs from its siblings by a few letters, and is nobody's typo.
		if metav1.GetControllerOfNoCopy(obj) == nil {
			names = append(names, obj.GetName())
		}
	}
	return fmt.Sprintf("its %s %s does not exist%s", match[1], match[2], didYouMean(suggest.Correction(match[2], names)))
}

// lackOfDevices is the predicate for nodes that DynamicResources rejects.
func (j judgement) lackOfDevices(nodes []judgedNode) string {
	sentence := prose.Agree(len(nodes), "lacks", "lack") + " the devices: "
	if slices.ContainsFunc(nodes, func(n judgedNode) bool { return n.Detail != nodes[0].Detail }) {
		sentence += "on " + nodes[0].Node + ", "
	}
	sentence += nodes[0].Detail
	if cause := nodes[0].Cause; slices.ContainsFunc(nodes, func(n judgedNode) bool { return n.failures[cause].Pods != nil }) {
		sentence += ", held by " + j.holders(nodes, cause)
	}
	return sentence
}
