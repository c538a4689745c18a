package scenarios

import (
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/jsonpath"
)

// target is the objects that a command is about: KIND, KIND/NAME or KIND:SELECTOR.
type target struct {
	resource       dynamic.ResourceInterface
	name, selector string
}

func (s *script) target(text string) target {
	var t target
	text, t.selector, _ = strings.Cut(text, ":")
	text, t.name, _ = strings.Cut(text, "/")
	t.resource, _ = s.resource(func(r metav1.APIResource) bool {
		return r.Name == text || r.SingularName == text || slices.Contains(r.ShortNames, text)
	}, text)
	return t
}

// resource finds a built-in resource, or a custom one in the script's own API group.
func (s *script) resource(matches func(metav1.APIResource) bool, what string) (_ dynamic.ResourceInterface, namespaced bool) {
	for _, version := range []schema.GroupVersion{
		{Version: "v1"}, {Group: "apps", Version: "v1"}, {Group: "batch", Version: "v1"}, {Group: "policy", Version: "v1"},
		{Group: "discovery.k8s.io", Version: "v1"}, {Group: "rbac.authorization.k8s.io", Version: "v1"},
		{Group: "certificates.k8s.io", Version: "v1"}, {Group: "apiextensions.k8s.io", Version: "v1"},
		{Group: "storage.k8s.io", Version: "v1"}, {Group: "autoscaling", Version: "v2"}, {Group: "networking.k8s.io", Version: "v1"},
		{Group: "admissionregistration.k8s.io", Version: "v1"}, {Group: "storagemigration.k8s.io", Version: "v1"}, {Group: "scheduling.k8s.io", Version: "v1"},
		{Group: "resource.k8s.io", Version: "v1"},
	} {
		list, err := s.typed.Discovery().ServerResourcesForGroupVersion(version.String())
		s.ts.Check(err)
		for _, r := range list.APIResources {
			if strings.Contains(r.Name, "/") || !matches(r) {
				continue
			}
			all := s.dynamic.Resource(version.WithResource(r.Name))
			if r.Namespaced {
				return all.Namespace(s.namespace), true
			}
			return all, false
		}
	}
	plural := strings.TrimSuffix(strings.ToLower(what), "s") + "s"
	return s.dynamic.Resource(schema.GroupVersionResource{Group: s.namespace + ".example.com", Version: "v1", Resource: plural}).Namespace(s.namespace), true
}

func (t target) options() metav1.ListOptions {
	options := metav1.ListOptions{LabelSelector: t.selector}
	if t.name != "" {
		options.FieldSelector = "metadata.name=" + t.name
	}
	return options
}

// each calls do for every object, of which there must be one at least.
func (t target) each(ctx context.Context, do func(*unstructured.Unstructured) error) error {
	list, err := t.resource.List(ctx, t.options())
	if err == nil && len(list.Items) == 0 {
		err = errors.New("no such object")
	}
	for i := 0; err == nil && i < len(list.Items); i++ {
		err = do(&list.Items[i])
	}
	return err
}

// render gives a sorted line for each object, by a JSONPath template.
func (t target) render(ctx context.Context, template string) (lines []string, version string, _ error) {
	list, err := t.resource.List(ctx, t.options())
	if err != nil {
		return nil, "", err
	}
	for _, item := range list.Items {
		var line strings.Builder
		// A template with a range can be used only once.
		path := jsonpath.New("").AllowMissingKeys(true)
		if err := path.Parse(template); err != nil {
			return nil, "", err
		}
		if err := path.Execute(&line, item.Object); err != nil {
			return nil, "", err
		}
		lines = append(lines, strings.TrimSpace(line.String()))
	}
	slices.Sort(lines)
	return lines, list.GetResourceVersion(), nil
}

// await renders again after each change, until the lines satisfy done. It returns the last lines.
func (t target) await(ctx context.Context, template string, done func([]string) bool) ([]string, error) {
	var last []string
	for {
		lines, version, err := t.render(ctx, template)
		if err != nil {
			return last, err
		}
		if last = lines; done(lines) {
			return lines, nil
		}
		options := t.options()
		options.ResourceVersion = version
		changes, err := t.resource.Watch(ctx, options)
		if err != nil {
			return last, err
		}
		<-changes.ResultChan()
		changes.Stop()
	}
}
