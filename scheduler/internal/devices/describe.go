package devices

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/scheduler/explain"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/plugins"
)

// maxNamed is how many devices or claims a description lists by name.
const maxNamed = 4

// Describe implements framework.Describer. It names the requests that fail, and returns the pods that hold matching devices.
func (f *filter) Describe(node *framework.NodeInfo) (string, []*framework.PodInfo) {
	d := f.diagnose(node)
	return strings.Join(d.facts, "; "), d.pods
}

// DescribeDevices returns what Describe says as values, with nothing left out.
func (f *filter) DescribeDevices(node *framework.NodeInfo) []explain.DeviceRequest {
	return f.diagnose(node).requests
}

type diagnosis struct {
	*filter
	node     *corev1.Node
	facts    []string
	requests []explain.DeviceRequest
	pods     []*framework.PodInfo
}

func (f *filter) diagnose(node *framework.NodeInfo) *diagnosis {
	d := &diagnosis{filter: f, node: node.Node}
	for _, claim := range f.allocated {
		if claim.unusable != "" {
			d.say("%s cannot be used: %s", claim.label, claim.unusable)
		} else if !claim.availableOn(node.Node) {
			d.say("%s has its devices elsewhere, and wants %s", claim.label, plugins.UnmetTerms(claim.allocation.NodeSelector, node.Node))
			d.addConsumers(claim.ResourceClaim)
		}
	}
	status := f.verdictOn(node).status
	if status == nil {
		return d
	}
	claims, mappings := f.claimsOn(node)
	for _, claim := range claims {
		for i := range claim.Spec.Devices.Requests {
			d.checkRequest(claim, &claim.Spec.Devices.Requests[i], mappings)
		}
	}
	if d.requests == nil && slices.Equal(status.Reasons, f.unallocatable.Reasons) {
		d.checkTogether(claims)
	}
	return d
}

func (d *diagnosis) say(format string, args ...any) {
	d.facts = append(d.facts, fmt.Sprintf(format, args...))
}

// checkRequest reports a request of which no alternative has enough devices.
func (d *diagnosis) checkRequest(claim podClaim, r *resourcev1.DeviceRequest, mappings []corev1.ContainerExtendedResourceRequest) {
	var alternatives []*candidates
	for _, alternative := range alternativesOf(r) {
		found := d.findCandidates(alternative, d.node)
		if found.suffices() && !found.selectorFailed {
			return
		}
		alternatives = append(alternatives, found)
	}
	for _, found := range alternatives {
		subject := fmt.Sprintf("request %s of %s", found.name, claim.label)
		if at := slices.IndexFunc(mappings, func(m corev1.ContainerExtendedResourceRequest) bool { return m.RequestName == found.name }); at >= 0 {
			subject = fmt.Sprintf("%s of container %s", mappings[at].ResourceName, mappings[at].ContainerName)
		}
		d.say("%s wants %s of class %s, %s", subject, wanted(found.request), found.DeviceClassName, d.summarize(found))
		d.requests = append(d.requests, d.valueOf(claim, found))
	}
}

func wanted(r request) string {
	switch {
	case r.AllocationMode == resourcev1.DeviceAllocationModeAll:
		return "all devices"
	case r.Count == 1:
		return "1 device"
	}
	return fmt.Sprint(r.Count, " devices")
}

func (d *diagnosis) summarize(found *candidates) string {
	total, reasons := len(found.available), make([]string, len(found.ruledOut))
	for i, group := range found.ruledOut {
		total += len(group.devices)
		reasons[i] = listDevices(group.devices) + ": " + group.why
		// Pods are listed beside the description. A claim that no pod on a node uses has to be named here.
		var idle []string
		for _, h := range group.holders {
			if key := kube.KeyOf(h.claim).String(); !d.addConsumers(h.claim) && !slices.Contains(idle, key) {
				idle = append(idle, key)
			}
		}
		if idle != nil {
			reasons[i] += ", held by claim " + list(idle)
		}
	}
	if total == 0 {
		return "the node has no devices"
	}
	summary := fmt.Sprintf("%d available of %d", len(found.available), total)
	if len(reasons) > 0 {
		summary += " (" + strings.Join(reasons, "; ") + ")"
	}
	return summary
}

// addConsumers makes the pods that use a claim responsible, and reports whether there are any.
func (d *diagnosis) addConsumers(claim *resourcev1.ResourceClaim) (found bool) {
	for _, consumer := range cmp.Or(d.latest(claim), claim).Status.ReservedFor {
		if pod, _ := d.cache.Pod(consumer.UID); pod != nil {
			d.pods, found = append(d.pods, pod), true
		}
	}
	return found
}

func (d *diagnosis) valueOf(claim podClaim, found *candidates) explain.DeviceRequest {
	value := explain.DeviceRequest{Claim: claim.Name, Request: found.name, Class: found.DeviceClassName, Count: found.Count, Available: idsOf(found.available)}
	for _, group := range found.ruledOut {
		holders := sets.New[string]()
		for _, h := range group.holders {
			holders.Insert(kube.KeyOf(h.claim).String())
		}
		value.RuledOut = append(value.RuledOut, explain.RuledOut{Devices: idsOf(group.devices), Reason: group.why, Mismatch: group.mismatch, HeldBy: sets.List(holders)})
	}
	return value
}

// checkTogether is for claims whose requests each have enough devices. It asks the allocator for less and less, to find
// the constraints or the requests that conflict.
func (d *diagnosis) checkTogether(claims []podClaim) {
	published := d.slicesFor(d.node.Name)
	fits := func(claim podClaim, constraints []resourcev1.DeviceConstraint) bool {
		claim.ResourceClaim = &resourcev1.ResourceClaim{ObjectMeta: claim.ObjectMeta, Spec: claim.Spec}
		claim.Spec.Devices.Constraints = constraints
		allocations, _ := d.search(d.node, published, claim)
		return allocations != nil
	}
	var labels []string
	for _, claim := range claims {
		labels = append(labels, claim.label)
		constraints := claim.Spec.Devices.Constraints
		if fits(claim, constraints) {
			continue
		}
		if !fits(claim, nil) {
			d.say("%s wants more than the available devices can give at once", claim.label)
			d.addRequests(claim)
			return
		}
		// Drop the constraints that play no part.
		for i := len(constraints) - 1; i >= 0; i-- {
			if fewer := slices.Delete(slices.Clone(constraints), i, i+1); !fits(claim, fewer) {
				constraints = fewer
			}
		}
		for _, constraint := range constraints {
			d.describeConstraint(claim, constraint)
		}
		d.addRequests(claim)
		return
	}
	d.say("%s each fit, but need the same devices", strings.Join(labels, " and "))
	d.addRequests(claims...)
}

// addRequests lists all requests of the claims, and makes the holders of their matching devices responsible.
func (d *diagnosis) addRequests(claims ...podClaim) {
	for _, claim := range claims {
		for found := range d.allCandidates(claim, nil) {
			d.requests = append(d.requests, d.valueOf(claim, found))
			for _, group := range found.ruledOut {
				for _, h := range group.holders {
					d.addConsumers(h.claim)
				}
			}
		}
	}
}

// allCandidates yields the candidates of the named requests, or of all if there are no names.
func (d *diagnosis) allCandidates(claim podClaim, names []string) iter.Seq[*candidates] {
	return func(yield func(*candidates) bool) {
		for i := range claim.Spec.Devices.Requests {
			for _, r := range alternativesOf(&claim.Spec.Devices.Requests[i]) {
				named := len(names) == 0 || slices.Contains(names, r.name) || slices.Contains(names, resourceclaim.BaseRequestRef(r.name))
				if named && !yield(d.findCandidates(r, d.node)) {
					return
				}
			}
		}
	}
}

// describeConstraint groups the available devices by the constraint's attribute.
func (d *diagnosis) describeConstraint(claim podClaim, constraint resourcev1.DeviceConstraint) {
	kind, attribute := "matchAttribute", constraint.MatchAttribute
	if attribute == nil {
		kind, attribute = "distinctAttribute", constraint.DistinctAttribute
	}
	byValue := map[string][]device{}
	for found := range d.allCandidates(claim, constraint.Requests) {
		for _, available := range found.available {
			if value := attributeOf(available, *attribute); !slices.Contains(byValue[value], available) {
				byValue[value] = append(byValue[value], available)
			}
		}
	}
	var groups []string
	for _, value := range slices.Sorted(maps.Keys(byValue)) {
		groups = append(groups, listDevices(byValue[value])+": "+value)
	}
	d.say("the constraint %s: %s of %s cannot be met by the available devices (%s)", kind, *attribute, claim.label, strings.Join(groups, "; "))
}

func attributeOf(d device, name resourcev1.FullyQualifiedName) string {
	a, set := d.Attributes[resourcev1.QualifiedName(name)]
	if local, own := strings.CutPrefix(string(name), d.slice.Spec.Driver+"/"); own && !set {
		a, set = d.Attributes[resourcev1.QualifiedName(local)]
	}
	switch {
	case !set:
		return "not set"
	case a.IntValue != nil:
		return fmt.Sprint(*a.IntValue)
	case a.BoolValue != nil:
		return fmt.Sprint(*a.BoolValue)
	case a.StringValue != nil || a.VersionValue != nil:
		return strconv.Quote(*cmp.Or(a.StringValue, a.VersionValue))
	}
	return "a list"
}

func idsOf(devices []device) (ids []string) {
	for _, d := range devices {
		ids = append(ids, d.id().String())
	}
	return ids
}

// listDevices leaves out the pools, which are often named after the node, so that equal nodes get equal descriptions.
func listDevices(devices []device) string {
	names := make([]string, len(devices))
	for i, d := range devices {
		names[i] = d.Name
	}
	return list(names)
}

func list(names []string) string {
	if len(names) <= maxNamed {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed-1], ", "), len(names)-maxNamed+1)
}
