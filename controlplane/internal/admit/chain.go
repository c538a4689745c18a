// Package admit is the admission chain: Kubernetes' default plugins, in its order.
package admit

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/compatibility"

	"github.com/minicp-dev/minicp/controlplane/internal/route"
	"github.com/minicp-dev/minicp/internal/podlimit"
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
	// Escalation is RBAC's own check. It comes first, and cannot be switched off.
	Escalation func(context.Context, admission.Attributes) error
}

type step func(context.Context, admission.Attributes, admission.ObjectInterfaces) error

// plugin is one link of the chain. Either step may be nil.
type plugin struct {
	mutate, validate step
	// validatesStatus tells whether validate may now care for an update of a status subresource.
	validatesStatus func() bool
}

type entry struct {
	name  string
	build func(Cluster) (plugin, error)
}

func own(name string, build func(Cluster) plugin) entry {
	return entry{name, func(c Cluster) (plugin, error) { return build(c), nil }}
}

func entries() []entry {
	return []entry{
		{"NamespaceLifecycle", namespaceLifecycle},
		own("LimitRanger", limitRanger),
		{"ServiceAccount", serviceAccount},
		own("TaintNodesByCondition", taintNewNodes),
		own("PodSecurity", podSecurity),
		own("Priority", priority),
		own("DefaultTolerationSeconds", defaultTolerations),
		own("DefaultStorageClass", defaultStorageClass),
		own("StorageObjectInUseProtection", storageProtection),
		own("PersistentVolumeClaimResize", claimResize),
		own("RuntimeClass", runtimeClass),
		own("CertificateApproval", certificateApproval),
		own("CertificateSigning", certificateSigning),
		own("ClusterTrustBundleAttest", trustBundleAttestation),
		own("CertificateSubjectRestriction", certificateSubject),
		own("DefaultIngressClass", defaultIngressClass),
		{"MutatingAdmissionPolicy", mutatingPolicies},
		{"MutatingAdmissionWebhook", mutatingWebhooks},
		{"ValidatingAdmissionPolicy", validatingPolicies},
		{"ValidatingAdmissionWebhook", validatingWebhooks},
		own("ResourceQuota", resourceQuota),
	}
}

// Names lists the plugins in their order.
func Names() (names []string) {
	for _, e := range entries() {
		names = append(names, e.name)
	}
	return names
}

// CheckNames refuses a name that is no plugin's.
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
	mutators, validators []step
	statusValidators     []func() bool
}

// Build sets up all plugins but the disabled ones. It is separate from making the
// chain, as the servers that the plugins read from are given the chain first.
func (c *Chain) Build(cluster Cluster, disabled []string) error {
	c.validators = []step{func(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
		return cluster.Escalation(ctx, a)
	}, checkBehaviors, warnOfPodLimit(cluster.PodLimit)}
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
	return subresource != "status" || resource == signingRequests ||
		slices.ContainsFunc(c.statusValidators, func(cares func() bool) bool { return cares() })
}

func run(ctx context.Context, steps []step, a admission.Attributes, o admission.ObjectInterfaces) error {
	for _, step := range steps {
		if err := step(ctx, a, o); err != nil {
			return err
		}
	}
	return nil
}

// write is a creation or an update of a T. old is nil for a creation.
type write[T any] struct {
	admission.Attributes
	ctx      context.Context
	obj, old *T
}

// on makes a step for the writes of a T to the given subresources, or to the
// resource itself if none is given. A plain error becomes Forbidden.
func on[T any](decide func(write[T]) error, subresources ...string) step {
	if len(subresources) == 0 {
		subresources = []string{""}
	}
	return func(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
		obj, ok := any(a.GetObject()).(*T)
		if !ok || !slices.Contains(subresources, a.GetSubresource()) {
			return nil
		}
		old, _ := any(a.GetOldObject()).(*T)
		if err := decide(write[T]{a, ctx, obj, old}); err != nil {
			return admission.NewForbidden(a, err)
		}
		return nil
	}
}

// onCreate is on, for creations alone.
func onCreate[T any](decide func(write[T]) error) step {
	return on(func(w write[T]) error {
		if w.old != nil {
			return nil
		}
		return decide(w)
	})
}

func all(steps ...step) step {
	return func(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
		return run(ctx, steps, a, o)
	}
}
