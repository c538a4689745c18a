// Package admit is the admission chain: Kubernetes' default plugins, in its order.
package admit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/compatibility"

	"github.com/minicp-dev/minicp/controlplane/internal/route"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podlimit"
	"github.com/minicp-dev/minicp/internal/seed"
)

// Cluster is what plugins may use.
type Cluster struct {
	// Context ends when the cluster stops.
	Context    context.Context
	Informers  informers.SharedInformerFactory
	CRDs       cache.SharedIndexInformer
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface
	Mapper     meta.RESTMapper
	Authorizer authorizer.Authorizer
	Version    compatibility.EffectiveVersion
	Routes     *route.Table
	Now        func() time.Time
	PodLimit   podlimit.Max
	Seed       *seed.Source
	// TypeConverter returns the schema that mutating policies patch a kind by, or nil.
	TypeConverter func(schema.GroupVersionKind) managedfields.TypeConverter
	// Escalation is RBAC's privilege escalation check. It runs first and cannot be disabled.
	Escalation func(context.Context, admission.Attributes) error
}

// allowed tells whether a resource request would be authorized.
func (c Cluster) allowed(ctx context.Context, request authorizer.AttributesRecord) bool {
	request.ResourceRequest = true
	decision, _, _ := c.Authorizer.Authorize(ctx, request)
	return decision == authorizer.DecisionAllow
}

type admitFunc func(context.Context, admission.Attributes, admission.ObjectInterfaces) error

// plugin is one admission plugin. Either phase may be nil.
type plugin struct {
	mutate, validate admitFunc
	// validatesStatus tells whether validate currently needs to see updates of status subresources.
	validatesStatus func() bool
}

type entry struct {
	name  string
	build func(Cluster) (plugin, error)
}

func infallible(name string, build func(Cluster) plugin) entry {
	return entry{name, func(c Cluster) (plugin, error) { return build(c), nil }}
}

// gatedBy is infallible for a plugin that does nothing while a gate is off.
func gatedBy(gate features.Gate, name string, build func(Cluster) plugin) entry {
	return when(features.Enabled(gate), name, build)
}

// since is infallible for a plugin that came with a version.
func since(minor features.Minor, name string, build func(Cluster) plugin) entry {
	return when(features.Since(minor), name, build)
}

func when(on bool, name string, build func(Cluster) plugin) entry {
	if !on {
		build = func(Cluster) plugin { return plugin{} }
	}
	return infallible(name, build)
}

func entries() []entry {
	return []entry{
		{"NamespaceLifecycle", namespaceLifecycle},
		infallible("LimitRanger", limitRanger),
		{"ServiceAccount", serviceAccount},
		infallible("NodeRestriction", nodeRestriction),
		infallible("TaintNodesByCondition", taintNewNodes),
		infallible("PodSecurity", podSecurity),
		infallible("Priority", priority),
		infallible("DefaultTolerationSeconds", defaultTolerations),
		infallible("DefaultStorageClass", defaultStorageClass),
		infallible("StorageObjectInUseProtection", storageProtection),
		// This protects PodGroups, which are off by default in Kubernetes and are not served here.
		infallible("PodGroupProtection", func(Cluster) plugin { return plugin{} }),
		infallible("PersistentVolumeClaimResize", claimResize),
		infallible("RuntimeClass", runtimeClass),
		infallible("CertificateApproval", certificateApproval),
		infallible("CertificateSigning", certificateSigning),
		infallible("ClusterTrustBundleAttest", trustBundleAttestation),
		infallible("CertificateSubjectRestriction", certificateSubject),
		infallible("DefaultIngressClass", defaultIngressClass),
		gatedBy(features.PodTopologyLabelsAdmission, "PodTopologyLabels", podTopologyLabels),
		gatedBy(features.NodeDeclaredFeatures, "NodeDeclaredFeatureValidator", nodeDeclaredFeatures),
		since(35, "PodResizeValidator", podResize),
		gatedBy(features.MutatingAdmissionPolicy, "MutatingAdmissionPolicy", mutatingPolicies),
		{"MutatingAdmissionWebhook", mutatingWebhooks},
		infallible("ValidatingAdmissionPolicy", validatingPolicies),
		{"ValidatingAdmissionWebhook", validatingWebhooks},
		infallible("ResourceQuota", resourceQuota),
	}
}

// Names lists the plugins in their order.
func Names() (names []string) {
	for _, e := range entries() {
		names = append(names, e.name)
	}
	return names
}

// CheckNames rejects unknown plugin names.
func CheckNames(names []string) error {
	for _, name := range names {
		if !slices.Contains(Names(), name) {
			return fmt.Errorf("unknown admission plugin %q: choose from %s", name, strings.Join(Names(), ", "))
		}
	}
	return nil
}

// Chain runs the plugins. The zero value admits everything, until Build.
type Chain struct {
	mutators, validators []admitFunc
	statusValidators     []func() bool
}

// Build sets up all plugins but the disabled ones. It is a separate step because the
// plugins read from the API server, which needs the chain in order to be constructed.
func (c *Chain) Build(cluster Cluster, disabled []string) error {
	c.validators = []admitFunc{func(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
		return cluster.Escalation(ctx, a)
	}, checkParamAccess(cluster), checkDeviceAccess(cluster), checkBehaviors, checkBehaviorAuthor(cluster), podLimitWarning(cluster.PodLimit)}
	for _, e := range entries() {
		if slices.Contains(disabled, e.name) {
			continue
		}
		p, err := e.build(cluster)
		if err != nil {
			return fmt.Errorf("admission plugin %s: %w", e.name, err)
		}
		if p.mutate != nil {
			c.mutators = append(c.mutators, p.mutate)
		}
		if p.validate != nil {
			c.validators = append(c.validators, p.validate)
		}
		if p.validatesStatus != nil {
			c.statusValidators = append(c.statusValidators, p.validatesStatus)
		}
	}
	return nil
}

// Handles implements admission.Interface.
func (*Chain) Handles(admission.Operation) bool { return true }

// Admit runs the mutating plugins, and once more if a webhook or a policy changed the object.
func (c *Chain) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	err := run(ctx, c.mutators, a, o)
	if again := a.GetReinvocationContext(); err == nil && again.ShouldReinvoke() {
		again.SetIsReinvoke()
		err = run(ctx, c.mutators, a, o)
	}
	return err
}

// Validate runs the validating plugins.
func (c *Chain) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return run(ctx, c.validators, a, o)
}

// Validates implements direct.Admission.
func (c *Chain) Validates(resource schema.GroupResource, subresource string) bool {
	return subresource != "status" || resource == signingRequests || resource.Group == "resource.k8s.io" ||
		slices.ContainsFunc(c.statusValidators, func(cares func() bool) bool { return cares() })
}

func run(ctx context.Context, steps []admitFunc, a admission.Attributes, o admission.ObjectInterfaces) error {
	for _, admitFunc := range steps {
		if err := admitFunc(ctx, a, o); err != nil {
			return err
		}
	}
	return nil
}

// write is a create or update request for a T. old is nil on create.
type write[T any] struct {
	admission.Attributes
	ctx      context.Context
	obj, old *T
}

// on calls decide for creates and updates of a T through the given subresources, or through
// the main resource if none is given. An error that is not an API status becomes Forbidden.
func on[T any](decide func(write[T]) error, subresources ...string) admitFunc {
	if len(subresources) == 0 {
		subresources = []string{""}
	}
	return func(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
		obj, ok := any(a.GetObject()).(*T)
		if !ok || !slices.Contains(subresources, a.GetSubresource()) {
			return nil
		}
		old, _ := any(a.GetOldObject()).(*T)
		err := decide(write[T]{a, ctx, obj, old})
		if _, internal := errors.AsType[internalError](err); err == nil || internal {
			return err
		}
		return admission.NewForbidden(a, err)
	}
}

// internalError marks a rejection that Kubernetes answers with 500 instead of Forbidden.
type internalError struct{ error }

// onCreate is like on, but ignores updates.
func onCreate[T any](decide func(write[T]) error) admitFunc {
	return on(func(w write[T]) error {
		if w.old != nil {
			return nil
		}
		return decide(w)
	})
}

func sequence(steps ...admitFunc) admitFunc {
	return func(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
		return run(ctx, steps, a, o)
	}
}
