package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/objectbehavior"
	"github.com/minicp-dev/minicp/internal/objectbehavior/behaviorcel"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// author sends a behavior's requests as the user who wrote it, so RBAC and admission treat them as that user's.
type author struct {
	*behaviorcel.Program
	client dynamic.Interface
	// pruned collects the server's warnings about fields that the object's schema lacks.
	pruned []string
}

func newAuthor(config *rest.Config, program *behaviorcel.Program) (a *author, err error) {
	a, config = &author{Program: program}, rest.CopyConfig(config)
	user := program.Status.Author
	if user.Username == "" {
		return nil, errors.New("it has no author: apply it again")
	}
	config.Impersonate = rest.ImpersonationConfig{UserName: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string][]string{}}
	for key, values := range user.Extra {
		config.Impersonate.Extra[key] = values
	}
	config.UserAgent, config.WarningHandler = fieldManager, a
	a.client, err = dynamic.NewForConfig(config)
	return a, err
}

// HandleWarningHeader implements rest.WarningHandler. It skips the fields that the controller adds unasked.
func (a *author) HandleWarningHeader(_ int, _, text string) {
	if strings.HasPrefix(text, "unknown field") && !strings.HasSuffix(text, `.observedGeneration"`) && !strings.Contains(text, "conditions[") {
		a.pruned = append(a.pruned, text)
	}
}

// act creates the behavior's objects and then writes the status, so whoever sees Ready finds them.
// It returns the object's generation afterwards.
func (c *controller) act(ctx context.Context, a *author, resource kube.Resource, obj *unstructured.Unstructured, effects behaviorcel.Effects) (int64, error) {
	generation := obj.GetGeneration()
	for i, manifest := range effects.Create {
		if err := c.create(ctx, a, obj, manifest); err != nil {
			return generation, fmt.Errorf("spec.create[%d], %s %q: %w", i, manifest.GetKind(), manifest.GetName(), err)
		}
	}
	if !a.WritesStatus() {
		return generation, nil
	}
	hasSubresource, err := objectbehavior.HasStatusSubresource(c.env.Client().Discovery(), resource.GroupVersionResource)
	if err != nil {
		return generation, err
	}
	var subresources []string
	if hasSubresource {
		subresources = []string{"status"}
	}
	patch, err := json.Marshal(statusPatch(c.env.Clock.Now(), obj, effects, hasSubresource))
	if err != nil {
		return generation, err
	}
	written, err := a.client.Resource(resource.GroupVersionResource).Namespace(obj.GetNamespace()).
		Patch(ctx, obj.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, subresources...)
	if err != nil {
		return generation, fmt.Errorf("writing the status: %w", err)
	}
	if len(a.pruned) > 0 {
		c.env.Record(recorder.Warning(obj, "BehaviorFieldDropped", "ObjectBehavior %s: %s", a.Name, strings.Join(a.pruned, ", ")))
	}
	return written.GetGeneration(), nil
}

func (c *controller) create(ctx context.Context, a *author, owner, manifest *unstructured.Unstructured) error {
	kind := manifest.GroupVersionKind()
	resource, served := c.env.Catalog.ResourceFor(kind.GroupKind())
	if !served {
		return errors.New("the cluster serves no such kind")
	}
	if err := adopt(manifest, owner, a.Name, resource.Namespaced); err != nil {
		return err
	}
	client := a.client.Resource(kind.GroupVersion().WithResource(resource.Resource)).Namespace(manifest.GetNamespace())
	existing, exists := c.env.Catalog.Get(resource.GroupResource(), manifest.GetNamespace(), manifest.GetName())
	switch {
	case !exists:
		_, err := client.Create(ctx, manifest, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
		return err
	case existing.GetDeletionTimestamp() != nil:
		return errors.New("one of that name is still being deleted")
	case metav1.GetControllerOfNoCopy(existing) == nil:
		// Adopting it would delete the user's own object together with the owner.
		c.env.Record(recorder.Warning(owner, "BehaviorSkipped", "ObjectBehavior %s: %s %q exists and has no owner, so it is left as it is", a.Name, kind.Kind, manifest.GetName()))
		return nil
	case !metav1.IsControlledBy(existing, owner):
		return errors.New("one of that name has another owner")
	}
	manifest.SetOwnerReferences(nil)
	manifest.SetUID(existing.GetUID())
	patch, err := manifest.MarshalJSON()
	if err != nil {
		return err
	}
	_, err = client.Patch(ctx, manifest.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict})
	return err
}
