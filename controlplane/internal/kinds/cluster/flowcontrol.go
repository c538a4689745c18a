package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/util/shufflesharding"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// FlowSchemas declares FlowSchema.
func FlowSchemas() registry.Declaration {
	type T = *v1.FlowSchema
	spec := registry.At(func(fs T) *v1.FlowSchemaSpec { return &fs.Spec })
	return registry.Kind[T]{
		GroupVersion: v1.SchemeGroupVersion, Plural: "flowschemas",
		Default: func(fs T) { fill.Zero(&fs.Spec.MatchingPrecedence, 1000) }, Validate: validateFlowSchema,
		Spec: spec, NewGeneration: spec.Changed,
		Status: &registry.Status[T]{
			At: registry.At(func(fs T) *v1.FlowSchemaStatus { return &fs.Status }), ResetMetadata: true,
			Validate: func(root *check.Field, fs, _ T) {
				validateConditionTypes(root, cell.Map(fs.Status.Conditions, func(c v1.FlowSchemaCondition) string { return string(c.Type) }))
			},
		},
		Columns: []registry.Column[T]{
			registry.Text("PriorityLevel", func(fs T) string { return fs.Spec.PriorityLevelConfiguration.Name }),
			registry.Number("MatchingPrecedence", func(fs T) int32 { return fs.Spec.MatchingPrecedence }).Typed("string"),
			registry.Text("DistinguisherMethod", func(fs T) string {
				return string(cmp.Or(fs.Spec.DistinguisherMethod, &v1.FlowDistinguisherMethod{Type: cell.None}).Type)
			}),
			registry.Age[T](),
			registry.Text("MissingPL", func(fs T) string {
				for _, condition := range fs.Status.Conditions {
					if condition.Type == v1.FlowSchemaConditionDangling {
						return string(condition.Status)
					}
				}
				return "?"
			}),
		},
	}
}

func validateConditionTypes(root *check.Field, types []string) {
	var seen check.Seen[string]
	for f, name := range check.Each(root.At("status.conditions"), types) {
		f.At("type").Require(*name)
		seen.Unique(f.At("type"), *name)
	}
}

func validateFlowSchema(root *check.Field, fs *v1.FlowSchema) {
	f, spec := root.At("spec"), &fs.Spec
	check.Between(f.At("matchingPrecedence"), spec.MatchingPrecedence, 2-int32(check.Count(fs.Name == v1.FlowSchemaNameExempt)), v1.FlowSchemaMaxMatchingPrecedence)
	f.At("priorityLevelConfiguration.name").RequireFormat(spec.PriorityLevelConfiguration.Name, check.DNSSubdomain)
	if method := spec.DistinguisherMethod; method != nil {
		check.OneOf(f.At("distinguisherMethod.type"), method.Type, v1.FlowDistinguisherMethodByNamespaceType, v1.FlowDistinguisherMethodByUserType)
	}
	for f, rule := range check.Each(f.At("rules"), spec.Rules) {
		f.At("subjects").RequireIf(len(rule.Subjects) == 0, "")
		f.RequireIf(len(rule.ResourceRules)+len(rule.NonResourceRules) == 0, "one of resourceRules and nonResourceRules is needed")
		for f, subject := range check.Each(f.At("subjects"), rule.Subjects) {
			validateSubject(f, subject)
		}
		for f, r := range check.Each(f.At("resourceRules"), rule.ResourceRules) {
			validateVerbs(f.At("verbs"), r.Verbs)
			validateMatchList(f.At("apiGroups"), r.APIGroups)
			validateMatchList(f.At("resources"), r.Resources)
			if (len(r.Namespaces) > 0 || !r.ClusterScope) && validateMatchList(f.At("namespaces"), r.Namespaces) {
				for f, namespace := range check.Each(f.At("namespaces"), r.Namespaces) {
					f.Is(*namespace, check.DNSLabel)
				}
			}
		}
		for f, r := range check.Each(f.At("nonResourceRules"), rule.NonResourceRules) {
			validateVerbs(f.At("verbs"), r.Verbs)
			if validateMatchList(f.At("nonResourceURLs"), r.NonResourceURLs) {
				for f, text := range check.Each(f.At("nonResourceURLs"), r.NonResourceURLs) {
					f.InvalidIf(!strings.HasPrefix(*text, "/") || strings.Contains(*text, "//") || strings.ContainsAny(strings.TrimSuffix(*text, "/*"), " *"),
						*text, "must be a path from the root, with a wildcard only as its last segment")
				}
			}
		}
	}
}

// validateMatchList checks a list of names or one wildcard, and tells whether it holds names.
func validateMatchList(f *check.Field, list []string) bool {
	wild := slices.Contains(list, "*")
	f.InvalidIf(wild && len(list) > 1, list, "if '*' is present, must not specify other values")
	return f.RequireIf(len(list) == 0, "") && !wild
}

func validateVerbs(f *check.Field, verbs []string) {
	if validateMatchList(f, verbs) {
		for _, verb := range verbs {
			check.OneOf(f, verb, "create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch")
		}
	}
}

func validateSubject(f *check.Field, s *v1.Subject) {
	if !check.OneOf(f.At("kind"), s.Kind, v1.SubjectKindGroup, v1.SubjectKindServiceAccount, v1.SubjectKindUser) {
		return
	}
	if member(f.At("user"), s.Kind == v1.SubjectKindUser, s.User != nil) {
		f.At("user.name").Require(s.User.Name)
	}
	if member(f.At("group"), s.Kind == v1.SubjectKindGroup, s.Group != nil) {
		f.At("group.name").Require(s.Group.Name)
	}
	if member(f.At("serviceAccount"), s.Kind == v1.SubjectKindServiceAccount, s.ServiceAccount != nil) {
		f.At("serviceAccount.namespace").RequireFormat(s.ServiceAccount.Namespace, check.DNSLabel)
		if s.ServiceAccount.Name != v1.NameAll {
			f.At("serviceAccount.name").RequireFormat(s.ServiceAccount.Name, check.DNSSubdomain)
		}
	}
}

// member checks that a union member is set if and only if the discriminator selects it. It returns true if it is selected and set.
func member(f *check.Field, chosen, set bool) bool {
	f.RequireIf(chosen && !set, "the chosen type needs it")
	f.ForbidIf(set && !chosen, "it belongs to another type")
	return chosen && set
}

// PriorityLevels declares PriorityLevelConfiguration.
func PriorityLevels() registry.Declaration {
	type T = *v1.PriorityLevelConfiguration
	spec := registry.At(func(level T) *v1.PriorityLevelConfigurationSpec { return &level.Spec })
	optional := func(name string, value func(*v1.LimitedPriorityLevelConfiguration, *v1.QueuingConfiguration) *int32) registry.Column[T] {
		return registry.Column[T]{Definition: metav1.TableColumnDefinition{Name: name, Type: "string"}, Cell: func(_ time.Time, level T) any {
			limited := cmp.Or(level.Spec.Limited, &v1.LimitedPriorityLevelConfiguration{})
			if n := value(limited, cmp.Or(limited.LimitResponse.Queuing, &v1.QueuingConfiguration{})); n != nil && (*n != 0 || n == limited.NominalConcurrencyShares) {
				return int64(*n)
			}
			return cell.None
		}}
	}
	type (
		limits  = *v1.LimitedPriorityLevelConfiguration
		queuing = *v1.QueuingConfiguration
	)
	return registry.Kind[T]{
		GroupVersion: v1.SchemeGroupVersion, Plural: "prioritylevelconfigurations",
		Default: defaultPriorityLevel, Validate: validatePriorityLevel,
		Spec: spec, NewGeneration: spec.Changed,
		Status: &registry.Status[T]{
			At: registry.At(func(level T) *v1.PriorityLevelConfigurationStatus { return &level.Status }), ResetMetadata: true,
			Validate: func(root *check.Field, level, _ T) {
				validateConditionTypes(root, cell.Map(level.Status.Conditions, func(c v1.PriorityLevelConfigurationCondition) string { return string(c.Type) }))
			},
		},
		Columns: []registry.Column[T]{
			registry.Text("Type", func(level T) string { return string(level.Spec.Type) }),
			optional("NominalConcurrencyShares", func(l limits, _ queuing) *int32 { return l.NominalConcurrencyShares }),
			optional("Queues", func(_ limits, q queuing) *int32 { return &q.Queues }),
			optional("HandSize", func(_ limits, q queuing) *int32 { return &q.HandSize }),
			optional("QueueLengthLimit", func(_ limits, q queuing) *int32 { return &q.QueueLengthLimit }),
			registry.Age[T](),
		},
	}
}

func defaultPriorityLevel(level *v1.PriorityLevelConfiguration) {
	if exempt := level.Spec.Exempt; exempt != nil {
		fill.Nil(&exempt.NominalConcurrencyShares, 0)
		fill.Nil(&exempt.LendablePercent, 0)
	}
	if limited := level.Spec.Limited; limited != nil {
		fill.Nil(&limited.NominalConcurrencyShares, 30)
		fill.Nil(&limited.LendablePercent, 0)
		if q := limited.LimitResponse.Queuing; q != nil {
			fill.Zero(&q.Queues, 64)
			fill.Zero(&q.HandSize, 8)
			fill.Zero(&q.QueueLengthLimit, 50)
		}
	}
}

func validatePriorityLevel(root *check.Field, level *v1.PriorityLevelConfiguration) {
	f, spec := root.At("spec"), &level.Spec
	exempt := spec.Type == v1.PriorityLevelEnablementExempt
	f.At("type").InvalidIf(exempt != (level.Name == v1.PriorityLevelConfigurationNameExempt), spec.Type, "must be 'Exempt' just if the name is 'exempt'")
	check.RequireOneOf(f.At("type"), spec.Type, v1.PriorityLevelEnablementExempt, v1.PriorityLevelEnablementLimited)
	if spec.Exempt != nil && member(f.At("exempt"), exempt, true) {
		check.NilOrNonNegative(f.At("exempt.nominalConcurrencyShares"), spec.Exempt.NominalConcurrencyShares)
		check.NilOrBetween(f.At("exempt.lendablePercent"), spec.Exempt.LendablePercent, 0, 100)
	}
	if f = f.At("limited"); !member(f, spec.Type == v1.PriorityLevelEnablementLimited, spec.Limited != nil) {
		return
	}
	check.NilOrNonNegative(f.At("nominalConcurrencyShares"), spec.Limited.NominalConcurrencyShares)
	check.NilOrBetween(f.At("lendablePercent"), spec.Limited.LendablePercent, 0, 100)
	check.NilOrNonNegative(f.At("borrowingLimitPercent"), spec.Limited.BorrowingLimitPercent)
	response := spec.Limited.LimitResponse
	check.RequireOneOf(f.At("limitResponse.type"), response.Type, v1.LimitResponseTypeQueue, v1.LimitResponseTypeReject)
	if f, q := f.At("limitResponse"), response.Queuing; member(f.At("queuing"), response.Type == v1.LimitResponseTypeQueue, q != nil) {
		check.Positive(f.At("queuing.queueLengthLimit"), q.QueueLengthLimit)
		check.Between(f.At("queuing.queues"), q.Queues, 1, 10_000_000)
		_, err := shufflesharding.NewDealer(int(q.Queues), int(q.HandSize))
		f.At("queuing.handSize").InvalidIf(err != nil, q.HandSize, fmt.Sprint(err))
	}
}
