package admit

import (
	"context"
	"fmt"
	"path"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/warning"

	"github.com/minicp-dev/minicp/internal/objectbehavior"
	"github.com/minicp-dev/minicp/internal/objectbehavior/behaviorcel"
)

// checkBehaviorAuthor rejects an ObjectBehavior whose author lacks a permission that it needs. The
// controller impersonates the author, so this only reports early what would fail on each run.
func checkBehaviorAuthor(c Cluster) admitFunc {
	return on(func(w write[objectbehavior.ObjectBehavior]) error {
		if w.old != nil && equality.Semantic.DeepEqual(w.obj.Spec, w.old.Spec) {
			return nil
		}
		program, errs := behaviorcel.Compile(w.obj)
		if len(errs) > 0 {
			return errs.ToAggregate()
		}
		needed, err := permissionsOf(w.ctx, c, program)
		if err != nil {
			return err
		}
		namespaces := w.obj.Spec.Namespaces
		if len(namespaces) == 0 {
			namespaces = []string{metav1.NamespaceAll}
		}
		for _, namespace := range namespaces {
			for _, attributes := range needed {
				attributes.User, attributes.Namespace, attributes.ResourceRequest = w.GetUserInfo(), namespace, true
				if decision, _, _ := c.Authorizer.Authorize(w.ctx, attributes); decision == authorizer.DecisionAllow {
					continue
				}
				scope := fmt.Sprintf("in the namespace %q", namespace)
				if namespace == metav1.NamespaceAll {
					scope = "in all namespaces; spec.namespaces narrows that"
				}
				return fmt.Errorf("a behavior acts as its author, and user %q cannot %s resource %q in API group %q %s",
					attributes.User.GetName(), attributes.Verb, path.Join(attributes.Resource, attributes.Subresource), attributes.APIGroup, scope)
			}
		}
		return nil
	})
}

func permissionsOf(ctx context.Context, c Cluster, program *behaviorcel.Program) (needed []authorizer.AttributesRecord, _ error) {
	need := func(resource schema.GroupResource, subresource string, verbs ...string) {
		for _, verb := range verbs {
			needed = append(needed, authorizer.AttributesRecord{Verb: verb, APIGroup: resource.Group, Resource: resource.Resource, Subresource: subresource})
		}
	}
	selected, status := program.GroupResource(), "status"
	switch served, err := c.Mapper.ResourceFor(selected.WithVersion("")); {
	case err == nil && served.GroupResource() != selected:
		return nil, fmt.Errorf("spec.resource: write %q", served.GroupResource())
	case err == nil:
		if has, err := objectbehavior.HasStatusSubresource(c.Client.Discovery(), served); err == nil && !has {
			status = ""
		}
	case selected.Group == "":
		return nil, fmt.Errorf("spec.resource: there is no core resource %q: write PLURAL.GROUP", selected)
	default:
		warning.AddWarning(ctx, "", fmt.Sprintf("spec.resource: the cluster does not serve %q yet; the behavior will act once it does", selected))
	}
	need(selected, "", "get", "list", "watch")
	if program.WritesStatus() {
		need(selected, status, "patch")
	}
	for _, kind := range program.Creates {
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		if mapping, err := c.Mapper.RESTMapping(kind.GroupKind()); err == nil {
			resource = mapping.Resource
		}
		need(resource.GroupResource(), "", "create", "patch")
	}
	return needed, nil
}
