package readiness

import (
	"context"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/prose"
)

// Explain is Diagnose for a person: it tells Stuck from Progressing, and Restricted from Ready.
func (c *Client) Explain(ctx context.Context, ref Ref) (Diagnosis, error) {
	s, err := c.resolve(ctx, ref)
	if err != nil {
		return Diagnosis{}, err
	}
	return c.once(ctx, func(v *view) (Diagnosis, error) {
		d, err := s.diagnose(v)
		if restricted, is := Restriction(get[object](v, s.resource, s.Namespace, s.Name)); is && d.State == Ready {
			d = restricted
		}
		return sharpened(d), err
	})
}

// reportsUnready matches the finding for a custom resource whose operator says that it is not ready.
var reportsUnready = regexp.MustCompile(`^is not (Ready|Available|Programmed|Established)\b`)

// sharpened tells Stuck from Progressing.
func sharpened(d Diagnosis) Diagnosis {
	root := d.Root()
	hasProblem := !slices.Contains([]Cause{"", Terminating, Unreadable, QuotaExceeded}, root.Cause)
	if d.State == Progressing && (hasProblem || root.Object.Kind != "Pod" && reportsUnready.MatchString(root.Message)) {
		d.State = Stuck
	}
	return d
}

// Restriction diagnoses a cordoned node or an exhausted budget. It returns false for any other object.
func Restriction(obj metav1.Object) (Diagnosis, bool) {
	switch obj := obj.(type) {
	case *corev1.Node:
		return newDiagnosis(Restricted, Ref{Kind: "Node", Name: obj.Name}, Cordoned, "is cordoned, and takes no new pods"), obj.Spec.Unschedulable
	case *policyv1.PodDisruptionBudget:
		status := obj.Status
		return newDiagnosis(Restricted, Ref{Kind: "PodDisruptionBudget", Namespace: obj.Namespace, Name: obj.Name}, BudgetExhausted,
			"allows no disruption: it has %s, and needs %d", prose.Count(int(status.CurrentHealthy), "healthy pod"), status.DesiredHealthy,
		), status.DisruptionsAllowed <= 0 && status.ExpectedPods+status.CurrentHealthy > 0
	}
	return Diagnosis{}, false
}

// Survey explains the claims and the custom resources that WaitAll would wait for, and returns those that are not Ready.
// An empty namespace is all of them. It leaves out pods and their workloads, and whatever RBAC hides.
func (c *Client) Survey(ctx context.Context, namespace string) (unready []Diagnosis, err error) {
	w := &groupWait{selection: Selection{All: true, Namespace: namespace}}
	if w.scans, err = c.scans(ctx, w.selection); err != nil {
		return nil, err
	}
	w.scans = slices.DeleteFunc(w.scans, func(s scan) bool { return s.resource != claims && slices.Contains(workloadResources, s.resource) })
	for i := range w.scans {
		w.scans[i].optional = true
	}
	summary, err := w.summarize(&view{ctx: ctx, client: c, sources: map[query]*source{}})
	for _, d := range summary.Objects {
		if d.State != Ready {
			unready = append(unready, sharpened(d))
		}
	}
	return unready, err
}
