package podspec

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/volume"
	"github.com/minicp-dev/minicp/internal/quantity"
	"github.com/minicp-dev/minicp/internal/saturate"
)

func (c *checker) validateResources(f *check.Field, resources *corev1.ResourceRequirements) {
	validateAmounts(f, resources, (*check.Field).ContainerResourceName)
	c.validateClaimUse(f, resources)
}

func (c *checker) validateClaimUse(f *check.Field, resources *corev1.ResourceRequirements) {
	var used check.Seen[string]
	for f, claim := range check.Each(f.At("claims"), resources.Claims) {
		if !f.Require(claim.Name) {
			continue
		}
		f.At("request").EmptyOr(claim.Request, check.DNSLabel)
		// A claim is used either whole or request by request.
		if used.Has(claim.Name+"/") || used.Repeated(claim.Name+"/"+claim.Request) || used.Repeated(claim.Name) && claim.Request == "" {
			f.Duplicate(claim.Name)
		}
		if !slices.ContainsFunc(c.spec.ResourceClaims, func(declared corev1.PodResourceClaim) bool { return declared.Name == claim.Name }) {
			missing := field.NotFound(f.Path(), claim.Name)
			missing.Detail = "must be one of the names in pod.spec.resourceClaims"
			f.Add(missing)
		}
	}
}

// ValidateOverhead checks the resources that a runtime adds to each pod.
func ValidateOverhead(f *check.Field, overhead corev1.ResourceList) {
	validateAmounts(f, &corev1.ResourceRequirements{Limits: overhead}, (*check.Field).ContainerResourceName)
}

func validateAmounts(f *check.Field, resources *corev1.ResourceRequirements, validateName func(*check.Field, corev1.ResourceName)) {
	if len(resources.Limits)+len(resources.Requests) == 0 {
		return
	}
	limits, requests := f.At("limits"), f.At("requests")
	hugePages, compute := false, false
	validateList := func(list *check.Field, amounts corev1.ResourceList) {
		for name, quantity := range amounts {
			list.Key(string(name)).ResourceQuantity(name, quantity)
			if name == corev1.ResourceCPU || name == corev1.ResourceMemory {
				compute = true
				continue
			}
			validateName(list.Key(string(name)), name)
			if check.HugePages(name) {
				hugePages = true
				validateWholePages(list.Key(string(name)), name, quantity)
			}
		}
	}
	validateList(limits, resources.Limits)
	validateList(requests, resources.Requests)
	for name, request := range resources.Requests {
		limit, limited := resources.Limits[name]
		switch exact := !check.Overcommittable(name); {
		case !limited:
			limits.RequireIf(exact, "Limit must be set for non overcommitable resources")
		case exact && request.Cmp(limit) != 0:
			requests.Invalid(text(request), fmt.Sprintf("must be equal to %s limit of %s", name, text(limit)))
		case request.Cmp(limit) > 0:
			requests.Invalid(text(request), fmt.Sprintf("must be less than or equal to %s limit of %s", name, text(limit)))
		}
	}
	f.ForbidIf(hugePages && !compute, "HugePages require cpu or memory")
}

func text(quantity resource.Quantity) string { return quantity.String() }

func validateWholePages(f *check.Field, name corev1.ResourceName, amount resource.Quantity) {
	page, err := quantity.Parse(strings.TrimPrefix(string(name), corev1.ResourceHugePagesPrefix))
	if size := saturate.Value(page); err != nil || size <= 0 || volume.FractionalBytes(page) || saturate.Value(amount)%size != 0 {
		f.Invalid(text(amount), fmt.Sprintf("%s is not positive integer multiple of %s", text(amount), name))
	}
}

func (c *checker) validateResizePolicy(f *check.Field, policies []corev1.ContainerResizePolicy) {
	var names check.Seen[corev1.ResourceName]
	for i, policy := range policies {
		names.Unique(f.Index(i), policy.ResourceName)
		check.RequireOneOf(f, policy.ResourceName, corev1.ResourceCPU, corev1.ResourceMemory)
		check.RequireOneOf(f, policy.RestartPolicy, corev1.NotRequired, corev1.RestartContainer)
		f.InvalidIf(c.spec.RestartPolicy == corev1.RestartPolicyNever && policy.RestartPolicy != corev1.NotRequired,
			policy.RestartPolicy, "must be 'NotRequired' when `restartPolicy` is 'Never'")
	}
}

// validatePodResources checks the overhead, and the pod's own resources against its containers'.
func (c *checker) validatePodResources(spec *check.Field) {
	if len(c.spec.Overhead) > 0 {
		ValidateOverhead(spec.At("overhead"), c.spec.Overhead)
	}
	own := c.spec.Resources
	if own == nil {
		return
	}
	f := spec.At("resources")
	if c.spec.OS != nil && c.spec.OS.Name == corev1.Windows {
		f.Forbidden("may not be set for a windows pod")
		return
	}
	f.At("claims").ForbidIf(len(own.Claims) > 0, "claims may not be set for Resources at pod-level")
	c.validateClaimUse(f, own)
	validateAmounts(f, own, func(f *check.Field, name corev1.ResourceName) {
		if f.ResourceName(name) && !check.HugePages(name) {
			check.OneOf(f, name, corev1.ResourceCPU, corev1.ResourceHugePagesPrefix, corev1.ResourceMemory)
		}
	})
	pod := &corev1.Pod{Spec: *c.spec}
	for name, total := range resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if request, set := own.Requests[name]; set && request.Cmp(total) < 0 {
			f.At("requests").Key(string(name)).Invalid(text(request), "must be greater than or equal to aggregate container requests of "+text(total))
		}
	}
	for name, total := range resourcehelper.AggregateContainerLimits(pod, resourcehelper.PodResourcesOptions{}) {
		if limit, set := own.Limits[name]; set && check.HugePages(name) && limit.Cmp(total) < 0 {
			f.At("limits").Key(string(name)).Invalid(text(limit), "must be greater than or equal to aggregate container limits of "+text(total))
		}
	}
	for at, container := range check.Each(f.At("containers"), c.spec.Containers) {
		for name, limit := range container.Resources.Limits {
			if podLimit, set := own.Limits[name]; set && limit.Cmp(podLimit) > 0 {
				at.Key(string(name)).At("limits").Invalid(text(limit), "must be less than or equal to pod limits of "+text(podLimit))
			}
		}
	}
}
