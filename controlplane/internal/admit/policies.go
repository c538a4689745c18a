package admit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/policy/generic"
	"k8s.io/apiserver/pkg/admission/plugin/policy/matching"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
)

// The policy plugins of k8s.io/apiserver poll for new policies once a second, and for schemas
// every five. So that a policy applies to the very next request, this file uses only their
// dispatchers, and gives them hooks that it builds from the informers after each change.

// policySource keeps the compiled policies of one kind, each with its bindings and parameters.
type policySource[P, B kube.Pointer, E generic.Evaluator] struct {
	cluster   Cluster
	policies  informer.Cache[P]
	bindings  informer.Cache[B]
	paramKind func(P) *admissionv1.ParamKind
	policyOf  func(B) string
	compile   func(P) E

	// The informers' handlers update these two, as they may not take mu.
	changes, bindingCount atomic.Int64

	mu      sync.Mutex
	hooks   []generic.PolicyHook[P, B, E]
	builtAt int64 // the value of changes that hooks reflects
	params  map[schema.GroupVersionResource]paramInformer
}

type paramInformer struct {
	informers.GenericInformer
	stop context.CancelFunc
}

// admit registers the source's handlers, and returns the phase that runs its policies.
func (s *policySource[P, B, E]) admit(newDispatcher func() generic.Dispatcher[generic.PolicyHook[P, B, E]]) admitFunc {
	var noBinding B
	s.policies.OnChange(func(_, _ P) { s.changes.Add(1) })
	s.bindings.OnChange(func(old, current B) {
		s.changes.Add(1)
		s.bindingCount.Add(int64(check.Count(old == noBinding) - check.Count(current == noBinding)))
	})
	// A paramKind may be a custom resource.
	informer.CacheFor[kube.Object](s.cluster.CRDs).OnChange(func(_, _ kube.Object) { s.changes.Add(1) })
	dispatcher := sync.OnceValue(newDispatcher)
	return func(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
		if !s.hasBindings() || exemptFromPolicies(a.GetResource().GroupResource()) {
			return nil
		}
		return dispatcher().Dispatch(ctx, a, o, s.currentHooks(ctx))
	}
}

func (s *policySource[P, B, E]) hasBindings() bool { return s.bindingCount.Load() > 0 }

// exemptFromPolicies covers policies and their bindings, so that a bad one can always be removed.
func exemptFromPolicies(resource schema.GroupResource) bool {
	return resource.Group == admissionv1.GroupName && strings.Contains(resource.Resource, "admissionpolic") ||
		resource.Group == authenticationv1.GroupName || resource.Group == authorizationv1.GroupName
}

func (s *policySource[P, B, E]) currentHooks(ctx context.Context) []generic.PolicyHook[P, B, E] {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes := s.changes.Load()
	if changes == s.builtAt {
		return s.hooks
	}
	bindings := map[string][]B{}
	for _, binding := range slices.SortedFunc(slices.Values(s.bindings.List()), func(a, b B) int { return strings.Compare(a.GetName(), b.GetName()) }) {
		bindings[s.policyOf(binding)] = append(bindings[s.policyOf(binding)], binding)
	}
	evaluators := map[P]E{}
	for _, hook := range s.hooks {
		evaluators[hook.Policy] = hook.Evaluator
	}
	var noPolicy P
	previous := s.params
	s.hooks, s.builtAt, s.params = nil, changes, map[schema.GroupVersionResource]paramInformer{}
	for _, name := range slices.Sorted(maps.Keys(bindings)) {
		policy := s.policies.Get("", name)
		if policy == noPolicy {
			continue
		}
		evaluator, compiled := evaluators[policy]
		if !compiled {
			evaluator = s.compile(policy)
		}
		hook := generic.PolicyHook[P, B, E]{
			Policy: policy, Bindings: bindings[name], Evaluator: evaluator, DynamicClient: s.cluster.Dynamic, RESTMapper: s.cluster.Mapper,
		}
		if kind := s.paramKind(policy); kind != nil {
			hook.ParamInformer, hook.ParamScope, hook.ConfigurationError = s.informerFor(ctx, kind, previous)
		}
		if hook.ConfigurationError != nil {
			s.builtAt = -1 // The kind may be served by the next request.
		}
		s.hooks = append(s.hooks, hook)
	}
	for resource, unused := range previous {
		if _, used := s.params[resource]; !used {
			unused.stop()
		}
	}
	return s.hooks
}

// paramSyncTimeout bounds the wait for a new informer. After it, the dispatcher applies the failurePolicy.
const paramSyncTimeout = time.Second

// informerFor returns the informer of a paramKind. It reuses one from previous if it can.
func (s *policySource[P, B, E]) informerFor(ctx context.Context, kind *admissionv1.ParamKind, previous map[schema.GroupVersionResource]paramInformer,
) (informers.GenericInformer, meta.RESTScope, error) {
	c, gvk := s.cluster, schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind)
	mapping, err := c.Mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil {
		return nil, nil, fmt.Errorf("failed to find resource referenced by paramKind: '%v'", gvk)
	}
	param, found := s.params[mapping.Resource]
	if !found {
		param, found = previous[mapping.Resource]
	}
	if !found {
		param = c.startInformer(mapping.Resource)
		ctx, cancel := context.WithTimeout(ctx, paramSyncTimeout)
		defer cancel()
		cache.WaitFor(ctx, "", param.Informer().HasSyncedChecker())
	}
	s.params[mapping.Resource] = param
	return param.GenericInformer, mapping.Scope, nil
}

func (c Cluster) startInformer(resource schema.GroupVersionResource) paramInformer {
	if shared, err := c.Informers.ForResource(resource); err == nil {
		c.Informers.Start(c.Context.Done())
		return paramInformer{shared, func() {}}
	}
	ctx, stop := context.WithCancel(c.Context)
	custom := dynamicinformer.NewFilteredDynamicInformer(c.Dynamic, resource, metav1.NamespaceAll, 0,
		cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}, nil)
	go custom.Informer().RunWithContext(ctx)
	return paramInformer{custom, stop}
}

func (c Cluster) policyMatcher() *matching.Matcher {
	return matching.NewMatcher(c.Informers.Core().V1().Namespaces().Lister(), c.Client)
}

func mutatingPolicies(c Cluster) plugin {
	v1 := c.Informers.Admissionregistration().V1()
	source := &policySource[*mutating.Policy, *mutating.PolicyBinding, mutating.PolicyEvaluator]{
		cluster: c, compile: compileMutating,
		policies:  informer.CacheOf[*mutating.Policy](v1.MutatingAdmissionPolicies()),
		bindings:  informer.CacheOf[*mutating.PolicyBinding](v1.MutatingAdmissionPolicyBindings()),
		paramKind: func(policy *mutating.Policy) *admissionv1.ParamKind { return policy.Spec.ParamKind },
		policyOf:  func(binding *mutating.PolicyBinding) string { return binding.Spec.PolicyName },
	}
	mutate := source.admit(func() generic.Dispatcher[mutating.PolicyHook] {
		return mutating.NewDispatcher(c.Authorizer, c.policyMatcher(), typeConverters(c.TypeConverter))
	})
	return plugin{mutate: func(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
		if a.GetOperation() == admission.Delete {
			return nil
		}
		return mutate(ctx, a, o)
	}}
}

// typeConverters implements patch.TypeConverterManager.
type typeConverters func(schema.GroupVersionKind) managedfields.TypeConverter

func (get typeConverters) GetTypeConverter(kind schema.GroupVersionKind) managedfields.TypeConverter {
	return get(kind)
}

func (typeConverters) Run(context.Context) {}

func validatingPolicies(c Cluster) plugin {
	v1 := c.Informers.Admissionregistration().V1()
	source := &policySource[*validating.Policy, *validating.PolicyBinding, validating.Validator]{
		cluster: c, compile: compileValidating,
		policies:  informer.CacheOf[*validating.Policy](v1.ValidatingAdmissionPolicies()),
		bindings:  informer.CacheOf[*validating.PolicyBinding](v1.ValidatingAdmissionPolicyBindings()),
		paramKind: func(policy *validating.Policy) *admissionv1.ParamKind { return policy.Spec.ParamKind },
		policyOf:  func(binding *validating.PolicyBinding) string { return binding.Spec.PolicyName },
	}
	return plugin{validatesStatus: source.hasBindings, validate: source.admit(func() generic.Dispatcher[validating.PolicyHook] {
		return validating.NewDispatcher(c.Authorizer, generic.NewPolicyMatcher(c.policyMatcher()))
	})}
}
