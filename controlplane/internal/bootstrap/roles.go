package bootstrap

import (
	"embed"
	"errors"
	"slices"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/kube"
)

//go:embed roles*.yaml
var roleFiles embed.FS

// roleFile is the newest version's roles.yaml, or how an older version differs from that.
type roleFile struct {
	// Absent names objects as LIST/NAMESPACE/NAME.
	Absent              []string
	ClusterRoles        []*rbacv1.ClusterRole
	ClusterRoleBindings []*rbacv1.ClusterRoleBinding
	Roles               []*rbacv1.Role
	RoleBindings        []*rbacv1.RoleBinding
}

func readRoleFile(name string) (file roleFile) {
	text, err := roleFiles.ReadFile(name)
	utilruntime.Must(errors.Join(err, yaml.Unmarshal(text, &file)))
	return file
}

// defaultRoles returns those of the served version.
func defaultRoles() roleFile {
	newest := readRoleFile("roles.yaml")
	if features.Version() == features.Newest {
		return newest
	}
	older := readRoleFile("roles-" + features.Version().String() + ".yaml")
	return roleFile{
		ClusterRoles:        overlay("clusterRoles", newest.ClusterRoles, older.ClusterRoles, older.Absent),
		ClusterRoleBindings: overlay("clusterRoleBindings", newest.ClusterRoleBindings, older.ClusterRoleBindings, older.Absent),
		Roles:               overlay("roles", newest.Roles, older.Roles, older.Absent),
		RoleBindings:        overlay("roleBindings", newest.RoleBindings, older.RoleBindings, older.Absent),
	}
}

func overlay[T kube.Object](list string, newest, changed []T, absent []string) []T {
	return append(slices.DeleteFunc(newest, func(obj T) bool {
		return slices.Contains(absent, list+"/"+obj.GetNamespace()+"/"+obj.GetName()) ||
			slices.ContainsFunc(changed, func(other T) bool { return kube.KeyOf(other) == kube.KeyOf(obj) })
	}), changed...)
}

// Preload parses the default roles in the background, so that it overlaps with the start of etcd.
func Preload() { go rbacObjects() }

// rbacObjects are shared by all clusters, so they must not be changed.
var rbacObjects = sync.OnceValue(func() (objects []kube.Object) {
	defaults := defaultRoles()
	add := func(obj kube.Object) {
		obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{"kubernetes.io/bootstrapping": "rbac-defaults"}))
		obj.SetAnnotations(map[string]string{rbacv1.AutoUpdateAnnotationKey: "true"})
		objects = append(objects, obj)
	}
	for _, role := range defaults.ClusterRoles {
		role.Rules = aggregatedRules(role, defaults.ClusterRoles)
		add(role)
	}
	for _, role := range defaults.Roles {
		add(role)
	}
	for _, binding := range defaults.ClusterRoleBindings {
		add(binding)
	}
	for _, binding := range defaults.RoleBindings {
		add(binding)
	}
	return append(objects, monitoring()...)
})

// monitoring lets the system:monitoring group read minicp's own metrics. It is no default role of Kubernetes, so it lacks their label.
func monitoring() []kube.Object {
	meta := metav1.ObjectMeta{Name: "minicp:monitoring", Annotations: map[string]string{rbacv1.AutoUpdateAnnotationKey: "true"}}
	return []kube.Object{
		&rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{NonResourceURLs: []string{"/metrics/minicp"}, Verbs: []string{"get"}}}},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: meta, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: meta.Name},
			Subjects: []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: "system:monitoring"}},
		},
	}
}

// aggregatedRules fills in admin, edit and view, so that they work without the aggregation controller.
func aggregatedRules(role *rbacv1.ClusterRole, all []*rbacv1.ClusterRole) (rules []rbacv1.PolicyRule) {
	if role.AggregationRule == nil {
		return role.Rules
	}
	selector := kube.Selector(&role.AggregationRule.ClusterRoleSelectors[0])
	for _, source := range all {
		if selector.Matches(labels.Set(source.Labels)) {
			rules = append(rules, aggregatedRules(source, all)...)
		}
	}
	return rules
}
