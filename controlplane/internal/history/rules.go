package history

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

// These bound the permissions that are remembered.
const (
	maxUsers        = 1_000
	maxAccesses     = 1_000 // for each user
	maxAccessLength = 320
)

type access struct{ group, resource, verb string }

func (r *Recorder) recordAccess(a authorizer.Attributes) {
	needed, name := access{a.GetAPIGroup(), a.GetResource(), a.GetVerb()}, a.GetUser().GetName()
	if a.GetSubresource() != "" {
		needed.resource += "/" + a.GetSubresource()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.usage[name] == nil && len(r.usage) < maxUsers {
		r.usage[name] = sets.New[access]()
	}
	if known := r.usage[name]; known != nil && !known.Has(needed) && len(known) < maxAccesses && len(needed.group)+len(needed.resource) <= maxAccessLength {
		known.Insert(access{strings.Clone(needed.group), strings.Clone(needed.resource), needed.verb})
	}
}

// Rules returns the smallest RBAC rules that allow every request that a user has sent, whether or not it was allowed.
func (r *Recorder) Rules(user string) (rules []rbacv1.PolicyRule) {
	r.mu.Lock()
	verbs := map[access][]string{}
	for a := range r.usage[user] {
		target := access{group: a.group, resource: a.resource}
		verbs[target] = append(verbs[target], a.verb)
	}
	r.mu.Unlock()
	for _, target := range slices.SortedFunc(maps.Keys(verbs), func(a, b access) int {
		return cmp.Or(strings.Compare(a.group, b.group), strings.Compare(a.resource, b.resource))
	}) {
		needed := slices.Sorted(slices.Values(verbs[target]))
		if i := slices.IndexFunc(rules, func(rule rbacv1.PolicyRule) bool {
			return rule.APIGroups[0] == target.group && slices.Equal(rule.Verbs, needed)
		}); i >= 0 {
			rules[i].Resources = append(rules[i].Resources, target.resource)
		} else {
			rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{target.group}, Resources: []string{target.resource}, Verbs: needed})
		}
	}
	return rules
}
