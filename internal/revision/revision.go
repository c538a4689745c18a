// Package revision has how workloads record their revisions, in the form that kubectl rollout reads and restores.
package revision

import (
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	// DeploymentAnnotation numbers the revisions of a Deployment, on it and on its ReplicaSets.
	DeploymentAnnotation = "deployment.kubernetes.io/revision"
	// StatefulSetHashLabel has the hash of the template, on a StatefulSet's ControllerRevisions.
	StatefulSetHashLabel = "controller.kubernetes.io/hash"
)

// Encode gives the strategic merge patch that restores a template. Its keys are
// sorted, as kubectl compares such patches byte by byte.
func Encode(template *corev1.PodTemplateSpec) []byte {
	// Neither step can fail on an API type.
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(template)
	fields["$patch"] = "replace"
	data, _ := json.Marshal(map[string]any{"spec": map[string]any{"template": fields}})
	return data
}

// Template returns the template that a revision holds, or nil if it holds none.
func Template(revision *appsv1.ControllerRevision) *corev1.PodTemplateSpec {
	var patch struct {
		Spec struct {
			Template *corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	}
	if json.Unmarshal(revision.Data.Raw, &patch) != nil {
		return nil
	}
	return patch.Spec.Template
}
