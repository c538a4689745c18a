package cptest_test

import (
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

func TestContinueTokenExpires(t *testing.T) {
	t.Parallel()
	cptest.Bubble(t, controlplane.Config{APIOnly: true}, func(t *testing.T, cp *cptest.Cluster) {
		namespaces := cp.Client().CoreV1().Namespaces()
		first, err := namespaces.List(t.Context(), metav1.ListOptions{Limit: 1})
		if err != nil {
			t.Fatal(err)
		}
		cp.ApplyYAML(counter)
		next := metav1.ListOptions{Limit: 1, Continue: first.Continue}
		cp.Advance(5 * time.Minute)
		if _, err := namespaces.List(t.Context(), next); err != nil {
			t.Errorf("after 5 minutes: %v", err)
		}
		cp.Advance(5 * time.Minute)
		if _, err := namespaces.List(t.Context(), next); !apierrors.IsResourceExpired(err) {
			t.Errorf("after 10 minutes got %v, want 410", err)
		}
	})
}
