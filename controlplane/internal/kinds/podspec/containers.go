package podspec

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podresources"
)

// eachContainer yields every container with its field.
func eachContainer(f *check.Field, spec *corev1.PodSpec) iter.Seq2[*check.Field, *corev1.Container] {
	return func(yield func(*check.Field, *corev1.Container) bool) {
		i := 0
		for c := range Containers(spec) {
			list, index := "initContainers", i
			if index >= len(spec.InitContainers) {
				list, index = "containers", index-len(spec.InitContainers)
				if index >= len(spec.Containers) {
					list, index = "ephemeralContainers", index-len(spec.Containers)
				}
			}
			if i++; !yield(f.At(list).Index(index), c) {
				return
			}
		}
	}
}

func (c *checker) validateContainers(f *check.Field) {
	spec := c.spec
	f.At("containers").RequireIf(len(spec.Containers) == 0, "")
	var hostPorts check.Seen[string]
	for f, container := range check.Each(f.At("containers"), spec.Containers) {
		c.validateContainer(f, container)
		c.validateProbesAndHooks(f, container)
		validateHostPorts(f, container, &hostPorts)
		validateRestartRules(f, container)
	}
	for at, container := range check.Each(f.At("initContainers"), spec.InitContainers) {
		c.validateContainer(at, container)
		if podresources.IsSidecar(container) && len(container.RestartPolicyRules) > 0 && !mayRestartAll() {
			at.At("restartPolicyRules").Forbidden("restartPolicyRules are not allowed for restartable init containers")
		} else {
			validateRestartRules(at, container)
		}
		// Init containers run one at a time, so each has the host's ports to itself.
		validateHostPorts(f.At("initContainers").Index(0), container, &check.Seen[string]{})
		if podresources.IsSidecar(container) {
			c.validateProbesAndHooks(at, container)
		} else {
			forbidProbesAndHooks(at, container, "may not be set for init containers without restartPolicy=Always")
			for f, policy := range check.Each(at.At("resizePolicy"), container.ResizePolicy) {
				f.At("restartPolicy").InvalidIf(policy.RestartPolicy == corev1.RestartContainer && features.Since(35), policy.RestartPolicy,
					"must not be 'RestartContainer' for an init container that is not a sidecar")
			}
		}
	}
	for f, container := range check.Each(f.At("ephemeralContainers"), spec.EphemeralContainers) {
		target := container.TargetContainerName
		isTarget := func(c corev1.Container) bool { return c.Name == target }
		if target != "" && !slices.ContainsFunc(spec.Containers, isTarget) && !slices.ContainsFunc(spec.InitContainers, isTarget) {
			f.At("targetContainerName").NotFound(target)
		}
		c.validateEphemeralContainer(f, (*corev1.Container)(&container.EphemeralContainerCommon))
	}
}

func (c *checker) validateContainer(f *check.Field, container *corev1.Container) {
	f.At("name").RequireFormat(container.Name, check.DNSLabel)
	c.containers.Unique(f.At("name"), container.Name)
	if f.At("image").Require(container.Image) && c.isPod && strings.TrimSpace(container.Image) != container.Image {
		f.At("image").Invalid(container.Image, "must not have leading or trailing whitespace")
	}
	check.RequireOneOf(f.At("imagePullPolicy"), container.ImagePullPolicy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)
	check.RequireOneOf(f.At("terminationMessagePolicy"), container.TerminationMessagePolicy,
		corev1.TerminationMessageReadFile, corev1.TerminationMessageFallbackToLogsOnError)
	validatePorts(f.At("ports"), container.Ports)
	c.validateEnv(f, container)
	c.validateMounts(f, container)
	c.validateResources(f.At("resources"), &container.Resources)
	c.validateResizePolicy(f.At("resizePolicy"), container.ResizePolicy)
	if container.SecurityContext != nil {
		validateContainerSecurity(f.At("securityContext"), container.SecurityContext, c.spec)
	}
}

func (c *checker) validateEphemeralContainer(f *check.Field, container *corev1.Container) {
	const detail = "cannot be set for an Ephemeral Container"
	c.validateContainer(f, container)
	forbidProbesAndHooks(f, container, detail)
	resources := &container.Resources
	f.At("ports").ForbidIf(len(container.Ports) > 0, detail)
	f.At("resources").ForbidIf(len(resources.Limits)+len(resources.Requests)+len(resources.Claims) > 0, detail)
	f.At("resizePolicy").ForbidIf(len(container.ResizePolicy) > 0, detail)
	f.At("restartPolicy").ForbidIf(container.RestartPolicy != nil, detail)
	f.At("restartPolicyRules").ForbidIf(len(container.RestartPolicyRules) > 0, detail)
	for f, mount := range check.Each(f.At("volumeMounts"), container.VolumeMounts) {
		f.At("subPath").ForbidIf(mount.SubPath != "", detail)
		f.At("subPathExpr").ForbidIf(mount.SubPathExpr != "", detail)
	}
}

func validatePorts(f *check.Field, ports []corev1.ContainerPort) {
	var names check.Seen[string]
	for f, port := range check.Each(f, ports) {
		if port.Name != "" && f.At("name").Is(port.Name, validation.IsValidPortName) {
			names.Unique(f.At("name"), port.Name)
		}
		if f.At("containerPort").RequireIf(port.ContainerPort == 0, "") {
			f.At("containerPort").Port(port.ContainerPort)
		}
		if port.HostPort != 0 {
			f.At("hostPort").Port(port.HostPort)
		}
		check.RequireOneOf(f.At("protocol"), port.Protocol, check.Protocols()...)
	}
}

func validateHostPorts(f *check.Field, container *corev1.Container, taken *check.Seen[string]) {
	for i, port := range container.Ports {
		if port.HostPort != 0 {
			taken.Unique(f.At("ports").Index(i).At("hostPort"), fmt.Sprintf("%s/%s/%d", port.Protocol, port.HostIP, port.HostPort))
		}
	}
}

func mayRestartAll() bool { return features.Enabled(features.RestartAllContainersOnContainerExits) }

func validateRestartRules(f *check.Field, container *corev1.Container) {
	rules := container.RestartPolicyRules
	f.At("restartPolicy").RequireIf(len(rules) > 0 && container.RestartPolicy == nil, "restartPolicyRules need a restartPolicy beside them")
	check.NilOrOneOf(f.At("restartPolicy"), container.RestartPolicy,
		corev1.ContainerRestartPolicyAlways, corev1.ContainerRestartPolicyNever, corev1.ContainerRestartPolicyOnFailure)
	f.At("restartPolicyRules").MaxLength(len(rules), 20)
	for f, rule := range check.Each(f.At("restartPolicyRules"), rules) {
		actions := []corev1.ContainerRestartRuleAction{corev1.ContainerRestartRuleActionRestart, corev1.ContainerRestartRuleActionRestartAllContainers}
		check.OneOf(f.At("action"), rule.Action, actions[:1+check.Count(mayRestartAll())]...)
		if f := f.At("exitCodes"); f.RequireIf(rule.ExitCodes == nil, "") {
			check.OneOf(f.At("operator"), rule.ExitCodes.Operator, corev1.ContainerRestartRuleOnExitCodesOpIn, corev1.ContainerRestartRuleOnExitCodesOpNotIn)
			f.At("values").MaxLength(len(rule.ExitCodes.Values), 255)
		}
	}
}
