package behavior

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// GroupVersion is that of PodBehavior.
var GroupVersion = schema.GroupVersion{Group: "minicp.dev", Version: "v1alpha1"}

// AddToScheme registers PodBehavior.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &PodBehavior{}, &PodBehaviorList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// PodBehavior tells the simulated containers that it selects how to behave. Where
// two set the same thing, the later name wins. A pod's annotations win over all.
// +k8s:openapi-gen=true
type PodBehavior struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// Which containers are meant, and what they do.
	Spec PodBehaviorSpec `json:"spec"`
}

// PodBehaviorSpec selects containers, and sets what the minicp.dev annotations set.
// +k8s:openapi-gen=true
type PodBehaviorSpec struct {
	// The namespaces of the pods. Empty means all.
	// +listType=atomic
	Namespaces []string `json:"namespaces,omitempty"`
	// The labels of the pods. Unset means all.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// The images of the containers, in which * stands for any text. One without a tag matches every tag. Empty means all.
	// +listType=atomic
	Images []string `json:"images,omitempty"`

	// What the readiness probe finds: pass, fail, or a timeline from the container's start such as fail:5s,pass.
	ReadinessProbe string `json:"readinessProbe,omitempty"`
	// What the liveness probe finds, written as readinessProbe is.
	LivenessProbe string `json:"livenessProbe,omitempty"`
	// What the startup probe finds, written as readinessProbe is.
	StartupProbe string `json:"startupProbe,omitempty"`
	// How long the container takes to start, such as 5s.
	StartDelay string `json:"startDelay,omitempty"`
	// How long the container runs before it exits, such as 1m.
	RunFor string `json:"runFor,omitempty"`
	// How long the container takes to stop when told to, such as 30s.
	StopDelay string `json:"stopDelay,omitempty"`
	// What the container exits with: a number, oom, or one for each attempt such as "1,1,0".
	ExitCode *intstr.IntOrString `json:"exitCode,omitempty"`
	// How pulling the image goes: fail, or how long it takes.
	ImagePull string `json:"imagePull,omitempty"`
	// The user that the image runs as: a UID such as 0 or 1000, or a name. Unset means root, or 65532 under runAsNonRoot.
	ImageUser *intstr.IntOrString `json:"imageUser,omitempty"`
	// The CPU that the container uses, such as 250m.
	CPUUsage *intstr.IntOrString `json:"cpuUsage,omitempty"`
	// The memory that the container uses, such as 64Mi.
	MemoryUsage *intstr.IntOrString `json:"memoryUsage,omitempty"`
	// What kubectl logs shows for the container.
	Log string `json:"log,omitempty"`
	// A shell script to run in place of the container's command.
	Script string `json:"script,omitempty"`
	// What the container's ports answer. The first reply that matches a request is sent.
	// +listType=atomic
	HTTP []HTTPReply `json:"http,omitempty"`
	// What commands do in the container. The first reply that matches a command is used.
	// +listType=atomic
	Exec []ExecReply `json:"exec,omitempty"`
}

// PodBehaviorList is a list of PodBehaviors.
// +k8s:openapi-gen=true
type PodBehaviorList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// The PodBehaviors.
	Items []PodBehavior `json:"items"`
}

const modelPrefix = "dev.minicp.v1alpha1."

// OpenAPIModelName names the type in OpenAPI documents.
func (PodBehavior) OpenAPIModelName() string { return modelPrefix + "PodBehavior" }

// OpenAPIModelName names the type in OpenAPI documents.
func (PodBehaviorSpec) OpenAPIModelName() string { return modelPrefix + "PodBehaviorSpec" }

// OpenAPIModelName names the type in OpenAPI documents.
func (PodBehaviorList) OpenAPIModelName() string { return modelPrefix + "PodBehaviorList" }

// DeepCopyInto makes out share nothing with b.
func (b *PodBehavior) DeepCopyInto(out *PodBehavior) {
	*out = *b
	b.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	spec := &out.Spec
	spec.Namespaces, spec.Selector, spec.Images = slices.Clone(spec.Namespaces), spec.Selector.DeepCopy(), slices.Clone(spec.Images)
	spec.HTTP, spec.Exec = slices.Clone(spec.HTTP), slices.Clone(spec.Exec)
	for i := range spec.HTTP {
		spec.HTTP[i].Headers = maps.Clone(spec.HTTP[i].Headers)
	}
	for _, value := range []**intstr.IntOrString{&spec.ExitCode, &spec.ImageUser, &spec.CPUUsage, &spec.MemoryUsage} {
		if *value != nil {
			*value = new(**value)
		}
	}
}

// DeepCopyObject implements runtime.Object.
func (b *PodBehavior) DeepCopyObject() runtime.Object {
	out := &PodBehavior{}
	b.DeepCopyInto(out)
	return out
}

// DeepCopyInto makes out share nothing with l.
func (l *PodBehaviorList) DeepCopyInto(out *PodBehaviorList) {
	out.TypeMeta, out.Items = l.TypeMeta, slices.Clone(l.Items)
	l.ListMeta.DeepCopyInto(&out.ListMeta)
	for i := range l.Items {
		l.Items[i].DeepCopyInto(&out.Items[i])
	}
}

// DeepCopyObject implements runtime.Object.
func (l *PodBehaviorList) DeepCopyObject() runtime.Object {
	out := &PodBehaviorList{}
	l.DeepCopyInto(out)
	return out
}
