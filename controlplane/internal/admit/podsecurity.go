package admit

import (
	"context"
	"errors"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/warning"
	podsecurity "k8s.io/pod-security-admission/admission"
	"k8s.io/pod-security-admission/admission/api/load"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/metrics"
	"k8s.io/pod-security-admission/policy"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/informer"
)

const podSecurityPrefix = "pod-security.kubernetes.io/"

func podSecurity(c Cluster) plugin {
	namespaces := informer.CacheOf[*corev1.Namespace](c.Informers.Core().V1().Namespaces())
	build := sync.OnceValues(func() (*podsecurity.Admission, error) {
		evaluator, err := policy.NewEvaluator(podSecurityChecks(), new(api.MajorMinorVersion(1, int(features.Version()))))
		if err != nil {
			return nil, err
		}
		defaults, err := load.LoadFromData(nil)
		if err != nil {
			return nil, err
		}
		library := &podsecurity.Admission{
			Configuration: defaults, Evaluator: evaluator, Metrics: noMetrics{},
			NamespaceGetter: podsecurity.NamespaceGetterFromListerAndClient(c.Informers.Core().V1().Namespaces().Lister(), c.Client),
			PodLister:       podsecurity.PodListerFromInformer(c.Informers.Core().V1().Pods().Lister()),
		}
		return library, library.CompleteConfiguration()
	})
	return plugin{validate: func(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
		if operation := a.GetOperation(); operation != admission.Create && operation != admission.Update {
			return nil
		}
		namespace, isNamespace := a.GetObject().(*corev1.Namespace)
		if !isNamespace && (podsecurity.DefaultPodSpecExtractor{}).HasPodSpec(a.GetResource().GroupResource()) {
			namespace = namespaces.Get("", a.GetNamespace())
		}
		if namespace == nil || !hasPodSecurityLabels(namespace) {
			return nil
		}
		library, err := build()
		if err != nil {
			return err
		}
		response := library.Validate(ctx, &api.AttributesRecord{
			Name: a.GetName(), Namespace: a.GetNamespace(), Kind: a.GetKind(), Resource: a.GetResource(), Subresource: a.GetSubresource(),
			Operation: admissionv1.Operation(a.GetOperation()), Object: a.GetObject(), OldObject: a.GetOldObject(), Username: a.GetUserInfo().GetName(),
		})
		for _, text := range response.Warnings {
			warning.AddWarning(ctx, "", text)
		}
		for key, value := range response.AuditAnnotations {
			audit.AddAuditAnnotation(ctx, podSecurityPrefix+key, value)
		}
		switch {
		case response.Allowed:
			return nil
		case response.Result == nil:
			return admission.NewForbidden(a, errors.New("rejected by Pod Security"))
		}
		status := *response.Result
		status.Status = metav1.StatusFailure
		return &apierrors.StatusError{ErrStatus: status}
	}}
}

// podSecurityChecks returns the library's checks. The gate of 1.34 exempts a pod in a user namespace from three of them,
// at every level and version.
func podSecurityChecks() []policy.Check {
	checks := policy.DefaultChecks()
	if !features.Enabled(features.UserNamespacesPodSecurityStandards) {
		return checks
	}
	for _, check := range checks {
		if check.ID != "runAsNonRoot" && check.ID != "runAsUser" && check.ID != "procMount" {
			continue
		}
		for i, strict := range check.Versions {
			check.Versions[i].CheckPod = func(meta *metav1.ObjectMeta, spec *corev1.PodSpec) policy.CheckResult {
				if !ptr.Deref(spec.HostUsers, true) {
					return policy.CheckResult{Allowed: true}
				}
				return strict.CheckPod(meta, spec)
			}
		}
	}
	return checks
}

// hasPodSecurityLabels lets unlabelled namespaces skip evaluation, since their level is privileged.
func hasPodSecurityLabels(namespace *corev1.Namespace) bool {
	for label := range namespace.Labels {
		if strings.HasPrefix(label, podSecurityPrefix) {
			return true
		}
	}
	return false
}

type noMetrics struct{}

func (noMetrics) RecordEvaluation(metrics.Decision, api.LevelVersion, metrics.Mode, api.Attributes) {
}

func (noMetrics) RecordExemption(api.Attributes) {}

func (noMetrics) RecordError(bool, api.Attributes) {}
