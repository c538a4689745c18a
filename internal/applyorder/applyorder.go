// Package applyorder says in which order the objects of manifests are created.
package applyorder

// Rank is a place in that order. Objects of one rank keep the order of their files.
type Rank int

const (
	// Definition objects must exist before others can be stored at all.
	Definition Rank = iota
	// Dependency objects are looked up when others are admitted or run.
	Dependency
	// Ordinary objects are all the rest.
	Ordinary
	// Gate objects, such as webhooks and policies, could reject the others.
	Gate
)

// Of returns the rank of a kind.
func Of(kind string) Rank {
	switch kind {
	case "CustomResourceDefinition", "Namespace":
		return Definition
	case "ServiceAccount", "Role", "ClusterRole", "PriorityClass", "RuntimeClass", "StorageClass", "LimitRange",
		"PodBehavior", "ObjectBehavior":
		return Dependency
	case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService",
		"MutatingAdmissionPolicyBinding", "ValidatingAdmissionPolicyBinding":
		return Gate
	}
	return Ordinary
}
