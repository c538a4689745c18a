package ui

import (
	"fmt"
	"net/url"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// filter is what the page's three filter fields select.
type filter struct {
	namespace, name string
	selector        labels.Selector
}

func filterOf(query url.Values) (filter, error) {
	selector, err := labels.Parse(query.Get("label"))
	if err != nil {
		return filter{}, fmt.Errorf("the label filter is not a selector such as app=web: %w", err)
	}
	return filter{query.Get("namespace"), strings.ToLower(query.Get("name")), selector}, nil
}

func (f filter) selects(object metav1.Object) bool {
	return (f.namespace == "" || f.namespace == object.GetNamespace()) && strings.Contains(object.GetName(), f.name) && f.selector.Matches(labels.Set(object.GetLabels()))
}
