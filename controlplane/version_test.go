package controlplane

import (
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/apiserver"
)

// The tests of other versions are in internal/parity and cmd/minicp, since each takes a process.

func TestAProcessServesOneVersion(t *testing.T) {
	t.Parallel()
	if apiserver.GitVersion() != KubernetesVersion {
		t.Errorf("KubernetesVersion is %s, but the default is %s", KubernetesVersion, apiserver.GitVersion())
	}
	// A gate that is given its default, or is ignored, changes nothing.
	start(t, Config{APIOnly: true, KubernetesVersion: "v1.37.0", FeatureGates: map[string]bool{"EnvFiles": true, "QOSReserved": true}})
	_, err := Start(t.Context(), Config{KubernetesVersion: "1.35"})
	wantError(t, err, "cannot serve Kubernetes 1.35", "has started a cluster of 1.37", "another process")
	_, err = Start(t.Context(), Config{FeatureGates: map[string]bool{"EnvFiles": false}})
	wantError(t, err, "cannot run with EnvFiles=false", "another process")
}

func TestRuntimeConfigIsChecked(t *testing.T) {
	t.Parallel()
	for key, want := range map[string]string{
		"batch/v2":                   "did you mean batch/v1?",
		"apps/v1/deployment":         "did you mean apps/v1/deployments?",
		"minicp.dev/v1alpha1":        "commands need that group",
		"storagemigration.k8s.io/v1": "it came with Kubernetes 1.37, and this is 1.35",
	} {
		_, _, err := Config{KubernetesVersion: "1.35", RuntimeConfig: map[string]bool{key: true}}.CheckKubernetes()
		wantError(t, err, want)
	}
	version, warnings, err := Config{
		KubernetesVersion: "1.35.1", FeatureGates: map[string]bool{"MutatingAdmissionPolicy": true},
		RuntimeConfig: map[string]bool{"admissionregistration.k8s.io/v1beta1": true, "api/alpha": false, "api/v1/pods": true},
	}.CheckKubernetes()
	want := []string{
		"in Kubernetes 1.35 the resources of these feature gates are alpha or beta, and minicp does not serve them: MutatingAdmissionPolicy",
		"minicp serves no alpha or beta API versions, though the runtime config asks for them: admissionregistration.k8s.io/v1beta1",
	}
	if version != "1.35" || err != nil || !slices.Equal(warnings, want) {
		t.Errorf("got %s with warnings %q and error %v", version, warnings, err)
	}
}

func TestTheMostSpecificRuntimeConfigWins(t *testing.T) {
	t.Parallel()
	c := start(t, Config{RuntimeConfig: map[string]bool{"api/all": false, "api/v1": true, "v1/secrets": false, "apps/v1/deployments": true}})
	for path, served := range map[string]bool{
		"/api/v1/pods": true, "/api/v1/secrets": false, "/apis/apps/v1/deployments": true, "/apis/apps/v1/daemonsets": false,
		"/apis/batch": false, "/apis/batch/v1": false, "/apis/batch/v1/jobs": false, "/openapi/v3/apis/batch/v1": false,
		"/apis/apiextensions.k8s.io/v1/customresourcedefinitions": false, "/apis/apiregistration.k8s.io/v1/apiservices": false,
		"/apis/minicp.dev/v1alpha1/clocks": true, "/openapi/v2": true,
	} {
		if _, err := c.raw(path); served && err != nil || !served && !apierrors.IsNotFound(err) {
			t.Errorf("%s gives %v, want served to be %t", path, err, served)
		}
	}
	var groups []string
	for _, group := range got(c.Discovery().ServerGroups()).Groups {
		groups = append(groups, group.Name)
	}
	if slices.Sort(groups); !slices.Equal(groups, []string{"", "apps", "metrics.k8s.io", "minicp.dev"}) {
		t.Errorf("discovery has the groups %q", groups)
	}
	// The kubelets renew their leases, though clients cannot see those.
	c.given(`{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: app}]}}`)
	if phase := got(c.CoreV1().Pods("default").Get(t.Context(), "web", metav1.GetOptions{})).Status.Phase; phase != "Running" {
		t.Errorf("the pod is %s", phase)
	}
}
