package core

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// ComponentStatuses declares ComponentStatus.
func ComponentStatuses() registry.Declaration {
	return registry.Virtual{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "componentstatuses",
		Storages: func(host *registry.Host) map[string]rest.Storage {
			type T = *corev1.ComponentStatus
			condition := func(status T) corev1.ComponentCondition { return status.Conditions[0] }
			return map[string]rest.Storage{"": &components{
				namespaces: registry.StoreOf[*corev1.Namespace](host, corev1.Resource("namespaces")),
				TableConvertor: registry.Table(host,
					registry.Text("Status", func(status T) string {
						if condition(status).Status == corev1.ConditionTrue {
							return "Healthy"
						}
						return "Unhealthy"
					}),
					registry.Text("Message", func(status T) string { return condition(status).Message }),
					registry.Text("Error", func(status T) string { return condition(status).Error })),
			}}
		},
	}
}

// components serves ComponentStatus. The components share this process, so they are healthy whenever storage is.
type components struct {
	rest.TableConvertor
	namespaces rest.Getter
}

func (c *components) New() runtime.Object     { return &corev1.ComponentStatus{} }
func (c *components) NewList() runtime.Object { return &corev1.ComponentStatusList{} }
func (c *components) Destroy()                {}
func (c *components) NamespaceScoped() bool   { return false }
func (c *components) GetSingularName() string { return "componentstatus" }
func (c *components) ShortNames() []string    { return []string{"cs"} }

func (c *components) probe(ctx context.Context) (all []corev1.ComponentStatus) {
	health := corev1.ComponentCondition{Type: corev1.ComponentHealthy, Status: corev1.ConditionTrue, Message: "ok"}
	if _, err := c.namespaces.Get(ctx, metav1.NamespaceDefault, &metav1.GetOptions{}); err != nil {
		health = corev1.ComponentCondition{Type: corev1.ComponentHealthy, Status: corev1.ConditionFalse, Error: err.Error()}
	}
	for _, name := range []string{"controller-manager", "etcd-0", "scheduler"} {
		all = append(all, corev1.ComponentStatus{ObjectMeta: metav1.ObjectMeta{Name: name}, Conditions: []corev1.ComponentCondition{health}})
	}
	return all
}

func (c *components) List(ctx context.Context, options *metainternalversion.ListOptions) (runtime.Object, error) {
	return &corev1.ComponentStatusList{Items: slices.DeleteFunc(c.probe(ctx), func(status corev1.ComponentStatus) bool {
		return options != nil && (options.LabelSelector != nil && !options.LabelSelector.Matches(labels.Set{}) ||
			options.FieldSelector != nil && !options.FieldSelector.Matches(fields.Set{metav1.ObjectNameField: status.Name}))
	})}, nil
}

func (c *components) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	for _, status := range c.probe(ctx) {
		if status.Name == name {
			return &status, nil
		}
	}
	return nil, apierrors.NewNotFound(corev1.Resource("componentstatus"), name)
}
