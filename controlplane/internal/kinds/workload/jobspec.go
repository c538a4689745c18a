package workload

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/podspec"
	"github.com/minicp-dev/minicp/internal/jobindex"
)

// Limits that keep the status of an indexed Job small enough to store.
const (
	manyIndexes      = 100_000
	manyIndexesLimit = 10_000
)

// validateJobSpec checks all that a Job has in common with the template in a CronJob.
func validateJobSpec(f *check.Field, spec *batchv1.JobSpec) {
	check.NilOrNonNegative(f.At("parallelism"), spec.Parallelism)
	check.NilOrNonNegative(f.At("completions"), spec.Completions)
	check.NilOrNonNegative(f.At("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds)
	check.NilOrNonNegative(f.At("backoffLimit"), spec.BackoffLimit)
	check.NilOrNonNegative(f.At("ttlSecondsAfterFinished"), spec.TTLSecondsAfterFinished)
	check.NilOrNonNegative(f.At("backoffLimitPerIndex"), spec.BackoffLimitPerIndex)
	check.NilOrNonNegative(f.At("maxFailedIndexes"), spec.MaxFailedIndexes)
	if by := spec.ManagedBy; by != nil {
		f.Add(validation.IsDomainPrefixedPath(f.At("managedBy").Path(), *by)...)
		f.At("managedBy").MaxLength(len(*by), 63)
	}
	if spec.Scheduling != nil {
		validateJobScheduling(f.At("scheduling"), spec)
	}
	validateIndexing(f, spec)
	replacements := []batchv1.PodReplacementPolicy{batchv1.Failed, batchv1.TerminatingOrFailed}
	if spec.PodFailurePolicy != nil {
		validateFailurePolicy(f.At("podFailurePolicy.rules"), spec)
		replacements = replacements[:1]
	}
	check.NilOrOneOf(f.At("podReplacementPolicy"), spec.PodReplacementPolicy, replacements...)
	podspec.ValidateTemplate(f.At("template"), &spec.Template)
	switch f, policy := f.At("template.spec.restartPolicy"), spec.Template.Spec.RestartPolicy; {
	case policy == corev1.RestartPolicyAlways: // the default, so most likely left out
		f.Required(`valid values: "OnFailure", "Never"`)
	case check.OneOf(f, policy, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever):
		f.InvalidIf(spec.PodFailurePolicy != nil && policy != corev1.RestartPolicyNever, policy, `only "Never" is supported when podFailurePolicy is specified`)
	}
}

func validateIndexing(f *check.Field, spec *batchv1.JobSpec) {
	check.NilOrOneOf(f.At("completionMode"), spec.CompletionMode, batchv1.NonIndexedCompletion, batchv1.IndexedCompletion)
	perIndex, maxFailed := spec.BackoffLimitPerIndex, spec.MaxFailedIndexes
	f.At("backoffLimitPerIndex").RequireIf(maxFailed != nil && perIndex == nil, "when maxFailedIndexes is specified")
	if !indexed(spec) {
		const detail = "requires indexed completion mode"
		plain := ptr.Deref(spec.CompletionMode, batchv1.NonIndexedCompletion) == batchv1.NonIndexedCompletion
		f.At("backoffLimitPerIndex").InvalidIf(plain && perIndex != nil, perIndex, detail)
		f.At("maxFailedIndexes").InvalidIf(plain && maxFailed != nil, maxFailed, detail)
		f.At("successPolicy").InvalidIf(spec.SuccessPolicy != nil, spec.SuccessPolicy, detail)
		return
	}
	f.At("completions").RequireIf(spec.Completions == nil, "when completion mode is Indexed")
	limit := int32(manyIndexes)
	if perIndex != nil && ptr.Deref(spec.Completions, 0) > manyIndexes {
		limit = manyIndexesLimit
		f.At("maxFailedIndexes").RequireIf(maxFailed == nil, fmt.Sprintf("must be specified when completions is above %d", manyIndexes))
	}
	check.NilOrBetween(f.At("parallelism"), spec.Parallelism, 0, limit)
	check.NilOrBetween(f.At("maxFailedIndexes"), maxFailed, 0, min(limit, ptr.Deref(spec.Completions, limit)))
	if spec.SuccessPolicy != nil {
		validateSuccessPolicy(f.At("successPolicy.rules"), spec.SuccessPolicy.Rules, ptr.Deref(spec.Completions, 0))
	}
}

func validateSuccessPolicy(f *check.Field, rules []batchv1.SuccessPolicyRule, completions int32) {
	f.RequireIf(len(rules) == 0, "a success policy needs a rule")
	f.MaxItems(len(rules), 20)
	for f, rule := range check.Each(f, rules) {
		f.RequireIf(rule.SucceededCount == nil && rule.SucceededIndexes == nil, "one of succeededCount and succeededIndexes is needed")
		eligible := completions
		if text := rule.SucceededIndexes; text != nil {
			f.At("succeededIndexes").MaxLength(len(*text), 64<<10)
			eligible = int32(parseIndexes(f.At("succeededIndexes"), *text, completions).Len())
		}
		check.NilOrBetween(f.At("succeededCount"), rule.SucceededCount, 0, eligible)
	}
}

// parseIndexes checks a list such as "1,3-5", and returns it if it is valid.
func parseIndexes(f *check.Field, text string, completions int32) jobindex.Set {
	set, err := jobindex.Parse(text, int(completions))
	if err != nil {
		f.Invalid(text, err.Error())
		return nil
	}
	return set
}

func validateFailurePolicy(f *check.Field, spec *batchv1.JobSpec) {
	f.MaxItems(len(spec.PodFailurePolicy.Rules), 20)
	for f, rule := range check.Each(f, spec.PodFailurePolicy.Rules) {
		check.RequireOneOf(f.At("action"), rule.Action, batchv1.PodFailurePolicyActionCount, batchv1.PodFailurePolicyActionFailIndex,
			batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionIgnore)
		f.At("action").InvalidIf(rule.Action == batchv1.PodFailurePolicyActionFailIndex && spec.BackoffLimitPerIndex == nil,
			rule.Action, "requires the backoffLimitPerIndex to be set")
		f.InvalidIf((rule.OnExitCodes != nil) == (len(rule.OnPodConditions) > 0), field.OmitValueType{},
			"must have exactly one of onExitCodes and onPodConditions")
		if rule.OnExitCodes != nil {
			validateExitCodes(f.At("onExitCodes"), rule.OnExitCodes, &spec.Template.Spec)
		}
		f.At("onPodConditions").MaxItems(len(rule.OnPodConditions), 20)
		for f, pattern := range check.Each(f.At("onPodConditions"), rule.OnPodConditions) {
			f.At("type").Is(string(pattern.Type), check.LabelKey)
			check.RequireOneOf(f.At("status"), pattern.Status, corev1.ConditionFalse, corev1.ConditionTrue, corev1.ConditionUnknown)
		}
	}
}

func validateExitCodes(f *check.Field, codes *batchv1.PodFailurePolicyOnExitCodesRequirement, pod *corev1.PodSpec) {
	check.RequireOneOf(f.At("operator"), codes.Operator, batchv1.PodFailurePolicyOnExitCodesOpIn, batchv1.PodFailurePolicyOnExitCodesOpNotIn)
	if name := codes.ContainerName; name != nil {
		f.At("containerName").InvalidIf(!slices.ContainsFunc(slices.Concat(pod.Containers, pod.InitContainers),
			func(c corev1.Container) bool { return c.Name == *name }), *name, "must be one of the container or initContainer names in the pod template")
	}
	values := f.At("values")
	values.InvalidIf(len(codes.Values) == 0, codes.Values, "at least one value is required")
	values.InvalidIf(!slices.IsSorted(codes.Values), codes.Values, "must be ordered")
	values.MaxItems(len(codes.Values), 255)
	var seen check.Seen[int32]
	for f, code := range check.Each(values, codes.Values) {
		f.InvalidIf(*code == 0 && codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn, *code, "must not be 0 for the In operator")
		seen.Unique(f, *code)
	}
}
