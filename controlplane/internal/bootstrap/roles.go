package bootstrap

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/kube"
)

//go:embed roles.txt
var rolesText string

const aggregateLabel = "rbac.authorization.k8s.io/aggregate-to-"

// role is one entry of roles.txt.
type role struct {
	name, namespace, feeds string
	aggregated             bool
	rules                  []rbacv1.PolicyRule
	binding                string
	subjects               []rbacv1.Subject
}

// rbacObjects are shared by all clusters, so they must not be changed.
var rbacObjects = sync.OnceValue(func() (objects []kube.Object) {
	roles := parseRoles(rolesText)
	for _, r := range roles {
		objects = append(objects, r.objects(roles)...)
	}
	return objects
})

func parseRoles(text string) (roles []*role) {
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		after := func(word string) string {
			if i := slices.Index(words, word); i >= 0 {
				return words[i+1]
			}
			return ""
		}
		switch {
		case len(words) == 0 || words[0] == "#":
		case words[0] == "role":
			roles = append(roles, &role{name: words[1], namespace: after("in"), feeds: after("feeds"), aggregated: slices.Contains(words, "aggregated")})
		case words[0] == "bind":
			roles[len(roles)-1].bind(after("as"), words[1:])
		default:
			last := roles[len(roles)-1]
			last.rules = append(last.rules, parseRule(words))
		}
	}
	return roles
}

func (r *role) bind(name string, subjects []string) {
	if r.binding = r.name; name != "" {
		r.binding, subjects = name, subjects[2:]
	}
	for _, word := range subjects {
		kind, name, _ := strings.Cut(word, ":")
		subject := rbacv1.Subject{Kind: kind, Name: name, APIGroup: rbacv1.GroupName}
		if kind == rbacv1.ServiceAccountKind {
			subject.APIGroup, subject.Namespace = "", metav1.NamespaceSystem
		}
		r.subjects = append(r.subjects, subject)
	}
}

func parseRule(words []string) rbacv1.PolicyRule {
	verbs := strings.NewReplacer("read", "get,list,watch", "write", "create,update,patch,delete,deletecollection").Replace(words[0])
	rule := rbacv1.PolicyRule{Verbs: slices.Sorted(strings.SplitSeq(verbs, ","))}
	if targets := strings.TrimSuffix(words[1], "url"); targets == "*" || targets[0] == '/' {
		rule.NonResourceURLs = strings.Split(targets, ",")
		return rule
	}
	resources, group, _ := strings.Cut(words[1], ".")
	rule.APIGroups, rule.Resources, rule.ResourceNames = []string{group}, strings.Split(resources, ","), words[2:]
	return rule
}

// allRules fills an aggregated role from the start, as the controller would: in the order of its sources' names.
func (r *role) allRules(roles []*role) []rbacv1.PolicyRule {
	rules := r.rules
	for _, source := range slices.SortedFunc(slices.Values(roles), func(a, b *role) int { return strings.Compare(a.name, b.name) }) {
		if source.feeds == r.name {
			rules = slices.Concat(rules, source.allRules(roles))
		}
	}
	return rules
}

func (r *role) objects(roles []*role) (objects []kube.Object) {
	meta := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: r.namespace, Name: name,
			Labels:      map[string]string{"kubernetes.io/bootstrapping": "rbac-defaults"},
			Annotations: map[string]string{rbacv1.AutoUpdateAnnotationKey: "true"},
		}
	}
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: r.name}
	if r.namespace != "" {
		ref.Kind = "Role"
		return []kube.Object{
			&rbacv1.Role{ObjectMeta: meta(r.name), Rules: r.rules},
			&rbacv1.RoleBinding{ObjectMeta: meta(r.binding), RoleRef: ref, Subjects: r.subjects},
		}
	}
	clusterRole := &rbacv1.ClusterRole{ObjectMeta: meta(r.name), Rules: r.allRules(roles)}
	if r.feeds != "" {
		clusterRole.Labels[aggregateLabel+r.feeds] = "true"
	}
	if r.aggregated {
		clusterRole.AggregationRule = &rbacv1.AggregationRule{
			ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{aggregateLabel + r.name: "true"}}},
		}
	}
	if objects = append(objects, clusterRole); r.binding != "" {
		objects = append(objects, &rbacv1.ClusterRoleBinding{ObjectMeta: meta(r.binding), RoleRef: ref, Subjects: r.subjects})
	}
	return objects
}
