package informer

import (
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/internal/kube"
)

type countingSelector struct {
	labels.Selector
	evaluations *int
}

func (s countingSelector) Matches(set labels.Labels) bool {
	*s.evaluations++
	return s.Selector.Matches(set)
}

func TestSelectorIndexEvaluatesFewSelectors(t *testing.T) {
	var (
		x           SelectorIndex
		evaluations int
	)
	set := func(namespace, name, text string) {
		selector, err := labels.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		x.Set(kube.Key{Namespace: namespace, Name: name}, countingSelector{selector, &evaluations})
	}
	for i := range 1000 {
		set("a", fmt.Sprint("app-", i), fmt.Sprintf("all=yes,app=%d", i))
	}
	set("a", "in", "app in (7,8)")
	set("a", "not", "app!=8")
	set("a", "everything", "")
	set("b", "elsewhere", "app=7")
	set("a", "changed", "app=7")
	set("a", "changed", "app=9")
	set("a", "deleted", "app=7")
	x.Delete(kube.Key{Namespace: "a", Name: "deleted"})
	x.Set(kube.Key{Namespace: "a", Name: "nothing"}, labels.Nothing())

	var got []string
	for key := range x.Matching(&metav1.ObjectMeta{Namespace: "a", Labels: map[string]string{"all": "yes", "app": "7"}}) {
		got = append(got, key.Name)
	}
	slices.Sort(got)
	if want := []string{"app-7", "everything", "in", "not"}; !slices.Equal(got, want) || evaluations > 5 {
		t.Errorf("matched %v in %d evaluations, want %v in at most 5", got, evaluations, want)
	}
}
