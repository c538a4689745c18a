package twin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/nodestate"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/prose"
)

// Drain does what kubectl drain --ignore-daemonsets --force does: it cordons all the nodes, and then empties one after
// another under the budgets. It stops at a node that cannot be emptied.
func (t *Twin) Drain(ctx context.Context, nodes NodeSelection) (*Result, error) {
	return t.ask(ctx, mode{}, func(s *simulation, r *Result) (err error) {
		if r.Nodes, err = s.selectNodes(nodes); err != nil {
			return err
		}
		return s.drain(ctx, r)
	})
}

// DrainEach drains each node alone. An empty selection is all nodes.
func (t *Twin) DrainEach(ctx context.Context, nodes NodeSelection) (*Result, error) {
	r, err := t.ask(ctx, mode{}, func(s *simulation, r *Result) (err error) {
		if len(nodes.Names) > 0 || nodes.Selector != "" {
			r.Nodes, err = s.selectNodes(nodes)
			return err
		}
		for _, node := range s.nodes() {
			r.Nodes = append(r.Nodes, node.Name)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	r.Each = make([]Result, len(r.Nodes))
	err = inParallel(ctx, len(r.Nodes), func(ctx context.Context, i int) error {
		r.Each[i].Nodes = r.Nodes[i : i+1]
		return t.fork(ctx, mode{}, func(s *simulation) error { return s.drain(ctx, &r.Each[i]) })
	})
	safe := 0
	r.Verdict = Safe
	for _, each := range r.Each {
		if each.OK {
			safe++
		} else if r.Verdict != Blocked {
			r.Verdict = each.Verdict
		}
	}
	r.OK, r.Summary = r.Verdict == Safe, fmt.Sprintf("%d of %s could be drained alone", safe, prose.Count(len(r.Nodes), "node"))
	return r, err
}

func (s *simulation) drain(ctx context.Context, r *Result) (err error) {
	if err := s.setCordon(ctx, true, r.Nodes...); err != nil {
		return err
	}
	for i, node := range r.Nodes {
		if r.Blocked, err = s.empty(ctx, node); err != nil {
			return err
		} else if r.Blocked != nil {
			if left := r.Nodes[i+1:]; len(left) > 0 {
				r.Notes = append(r.Notes, fmt.Sprintf("The drain does not get to %s.", someNodes(left)))
			}
			break
		}
	}
	if r.Impact, err = s.impact(ctx, true); err != nil {
		return err
	}
	subject := "Draining " + someNodes(r.Nodes)
	if r.conclude(subject, fmt.Sprintf("is safe, with %s replaced", prose.Count(total(r.Replaced), "pod"))); r.Blocked != nil {
		budgets := sets.New[string]()
		for _, refusal := range r.Blocked {
			budgets.Insert(refusal.Budget)
		}
		r.Verdict, r.Summary = Blocked, subject+" is blocked"
		if len(r.Nodes) > 1 {
			r.Summary += " on " + r.Blocked[0].Node
		}
		if budgets.Delete(""); len(budgets) > 0 {
			r.Summary += fmt.Sprintf(" by the %s %s", prose.Agree(len(budgets), "budget", "budgets"), prose.List(sets.List(budgets)))
		}
	}
	r.OK = r.Verdict == Safe
	return nil
}

// empty evicts a node's pods, and lets their replacements start, until it is empty or every eviction is refused.
func (s *simulation) empty(ctx context.Context, node string) (refusals []Refusal, _ error) {
	// A pod that tolerates the cordon may come back, and kubectl does not evict it again.
	for left := slices.DeleteFunc(s.podsOn(node), belongsToNode); len(left) > 0; {
		before := len(left)
		refusals = nil
		err := s.write(ctx, func(client kubernetes.Interface) error {
			left = slices.DeleteFunc(left, func(pod *corev1.Pod) bool {
				err := client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0).
					Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}}).Do(ctx).Error()
				if err != nil && !apierrors.IsNotFound(err) {
					refusals = append(refusals, s.refusal(pod, err))
					return false
				}
				return true
			})
			return ctx.Err()
		})
		if err := cmp.Or(err, s.stabilize(ctx)); err != nil || len(left) == before {
			return refusals, err
		}
	}
	if host := s.node(node); !nodestate.Ready(host) {
		for _, pod := range s.pods("") {
			if pod.Spec.NodeName == node && podstate.Terminating(pod) && !belongsToNode(pod) {
				refusals = append(refusals, Refusal{Object: podRef(pod), Node: node, Message: "stays Terminating, as the node is not Ready"})
			}
		}
	}
	return refusals, nil
}

func (s *simulation) refusal(pod *corev1.Pod, err error) Refusal {
	refusal := Refusal{Object: podRef(pod), Node: pod.Spec.NodeName, Message: err.Error()}
	if cause, found := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); found {
		refusal.Message = cause.Message
	}
	budgets := s.budgets(pod.Namespace)
	if i := slices.IndexFunc(budgets, func(budget *policyv1.PodDisruptionBudget) bool { return covers(budget, pod) }); i >= 0 && !apierrors.IsForbidden(err) {
		refusal.Budget = kube.KeyOf(budgets[i]).String()
	}
	return refusal
}
