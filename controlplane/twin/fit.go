package twin

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/nodepool"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/prose"
	"github.com/minicp-dev/minicp/internal/revision"
)

// maxFit is where the search for room ends.
const maxFit = 16384

// Capacity is how many more pods of one kind fit.
type Capacity struct {
	Without Limit `json:"withoutPreemption"`
	// With is with preemption. The Result's Impact is what that costs.
	With Limit `json:"withPreemption"`
}

// Limit is a count of pods, and what stops the next one. It has no Cause if the search ended first.
type Limit struct {
	Pods   int    `json:"pods"`
	Cause  Cause  `json:"cause,omitempty"`
	Answer string `json:"answer"`
}

// Fit says how many more pods of a workload fit, or how many more like a pod.
func (t *Twin) Fit(ctx context.Context, ref readiness.Ref) (*Result, error) {
	var subject kube.Object
	var owner readiness.Ref
	err := t.fork(ctx, mode{}, func(s *simulation) error {
		if pod := s.podOfAbsent(ctx, ref); pod != nil && !belongsToNode(pod) {
			subject, owner = asNew(pod), s.workloadOf(pod)
			return nil
		}
		ref, resource, err := s.readiness.Resolve(ctx, ref)
		if err != nil {
			return err
		}
		obj, found := s.env.Catalog.Get(resource.GroupResource(), ref.Namespace, ref.Name)
		if !found {
			return fmt.Errorf("%s not found in namespace %s", ref, ref.Namespace)
		}
		subject = obj
		if pod, isPod := obj.(*corev1.Pod); isPod {
			if subject = asNew(pod); s.workload(s.workloadOf(pod)) != nil {
				subject = s.workload(s.workloadOf(pod))
			}
		}
		if deployment, ok := subject.(*appsv1.Deployment); ok {
			// Its pods' hash may count for their spread.
			for _, set := range list[*appsv1.ReplicaSet](s, workloadResources["ReplicaSet"], ref.Namespace) {
				if metav1.IsControlledBy(set, deployment) && set.Annotations[revision.DeploymentAnnotation] == deployment.Annotations[revision.DeploymentAnnotation] {
					deployment = deployment.DeepCopy()
					deployment.Spec.Template, subject = set.Spec.Template, deployment
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return t.fit(ctx, subject, cmp.Or(owner, refTo(subject)), nil)
}

// FitManifest is Fit for the one pod or workload among some objects. The others are applied first.
func (t *Twin) FitManifest(ctx context.Context, objects []*unstructured.Unstructured, namespace string) (*Result, error) {
	subject, others, err := subjectOf(objects, namespace)
	if err != nil {
		return nil, err
	}
	for i, obj := range others {
		others[i] = obj.DeepCopy()
		others[i].SetNamespace(cmp.Or(obj.GetNamespace(), namespace))
	}
	return t.fit(ctx, subject, refTo(subject), others)
}

// fit counts pods like those of subject, which its answers call own.
func (t *Twin) fit(ctx context.Context, subject kube.Object, own readiness.Ref, others []*unstructured.Unstructured) (*Result, error) {
	filler, err := fillerFor(subject)
	if err != nil {
		return nil, err
	}
	fill := func(s *simulation, from int32) (Limit, error) {
		applied, err := t.apply(ctx, s, append(slices.Clip(others), filler), "", false)
		if err == nil && applied.refused != nil {
			err = fmt.Errorf("%s would be refused: %s", applied.refused[0].Object, applied.refused[0].Message)
		}
		if err != nil {
			return Limit{}, err
		}
		return s.fill(ctx, refOf(filler), from)
	}
	var capacity Capacity
	if err := t.fork(ctx, mode{noPreemption: true}, func(s *simulation) (err error) {
		capacity.Without, err = fill(s, 8)
		return err
	}); err != nil {
		return nil, err
	}
	return t.ask(ctx, mode{}, func(s *simulation, r *Result) (err error) {
		if capacity.With = capacity.Without; capacity.Without.Cause != "" {
			if capacity.With, err = fill(s, int32(capacity.Without.Pods)+8); err != nil {
				return err
			} else if r.Impact, err = s.impact(ctx, false); err != nil {
				return err
			}
		}
		r.Harmed = slices.DeleteFunc(r.Harmed, func(h Harm) bool { return h.Workload == refOf(filler) })
		for i := range r.Preemptions {
			if r.Preemptions[i].Preemptor == refOf(filler) {
				r.Preemptions[i].Preemptor = own
			}
		}
		for _, limit := range []*Limit{&capacity.Without, &capacity.With} {
			limit.Answer = strings.ReplaceAll(limit.Answer, refOf(filler).String(), own.String())
		}
		without, with := capacity.Without.Pods, capacity.With.Pods
		r.Fit, r.Verdict, r.Summary = &capacity, Safe, fmt.Sprintf("%s of %s %s", prose.Count(without, "more pod"), own, prose.Agree(without, "fits", "fit"))
		switch {
		case capacity.Without.Cause == "":
			r.Summary = "At least " + r.Summary
		case with > 0 && without == 0:
			r.Summary = fmt.Sprintf("%s of %s %s, but only with preemption", prose.Count(with, "more pod"), own, prose.Agree(with, "fits", "fit"))
		case with > without:
			r.Summary += fmt.Sprintf(", or %d with preemption", with)
		case with == 0:
			r.Verdict, r.Summary = NoRoom, fmt.Sprintf("No more pods of %s fit, even with preemption", own)
		default:
			r.Summary += ", and preemption makes no room for more"
		}
		return nil
	})
}

func refOf(obj *unstructured.Unstructured) readiness.Ref {
	return readiness.Ref{Kind: obj.GetKind(), Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

func refTo(obj kube.Object) readiness.Ref {
	return readiness.Ref{Kind: kindOf(obj), Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

func kindOf(obj kube.Object) string { return reflect.TypeOf(obj).Elem().Name() }

// fillerFor returns a workload without replicas, whose pods are like those of subject.
func fillerFor(subject kube.Object) (*unstructured.Unstructured, error) {
	template := podstate.TemplateOf(subject).DeepCopy()
	if pod, isPod := subject.(*corev1.Pod); isPod {
		template = &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: *pod.Spec.DeepCopy()}
	}
	if _, perNode := subject.(*appsv1.DaemonSet); perNode || template == nil {
		return nil, fmt.Errorf("cannot count more pods of a %s: name a pod or a workload with replicas, or use what-if apply", kindOf(subject))
	}
	own := map[string]string{"what-if.minicp.dev/fit": "true"}
	template.Labels, template.Spec.RestartPolicy, template.Spec.ActiveDeadlineSeconds = labels.Merge(template.Labels, own), corev1.RestartPolicyAlways, nil
	meta := metav1.ObjectMeta{Namespace: subject.GetNamespace(), Name: strings.TrimRight(subject.GetName()[:min(len(subject.GetName()), 40)], "-.") + "-more"}
	selector := &metav1.LabelSelector{MatchLabels: own}
	var filler runtime.Object = &appsv1.ReplicaSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "ReplicaSet"}, ObjectMeta: meta,
		Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(0)), Selector: selector, Template: *template},
	}
	if set, ok := subject.(*appsv1.StatefulSet); ok {
		filler = &appsv1.StatefulSet{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "StatefulSet"}, ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(0)), Selector: selector, Template: *template, VolumeClaimTemplates: set.Spec.VolumeClaimTemplates, PodManagementPolicy: appsv1.ParallelPodManagement,
		}}
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(filler)
	return &unstructured.Unstructured{Object: content}, err
}

// fill doubles a workload's replicas until some get no node.
func (s *simulation) fill(ctx context.Context, ref readiness.Ref, replicas int32) (limit Limit, _ error) {
	for ; ; replicas = min(2*replicas, maxFit) {
		if err := cmp.Or(s.scale(ctx, s.workload(ref), replicas), s.stabilize(ctx)); err != nil {
			return limit, err
		}
		workload := s.summarize().of(ref)
		if limit.Pods = len(workload.active) - len(workload.pending); limit.Pods < int(replicas) {
			break
		} else if replicas >= maxFit {
			return Limit{Pods: limit.Pods, Answer: "the search ends here"}, nil
		}
	}
	// The answer should be about one pod too many. A StatefulSet would lose its highest pods, and not its Pending ones.
	if ref.Kind == "ReplicaSet" {
		if err := s.scale(ctx, s.workload(ref), int32(limit.Pods)+1); err != nil {
			return limit, err
		}
	}
	workload := s.summarize().of(ref)
	if len(workload.pending) > 1 {
		first := slices.MinFunc(workload.pending, func(a, b *corev1.Pod) int { return nodepool.ByName(a.Name, b.Name) })
		if strings.HasSuffix(first.Name, fmt.Sprint("-", limit.Pods)) {
			if err := s.scale(ctx, workload.object, int32(limit.Pods)+1); err != nil {
				return limit, err
			}
			workload = s.summarize().of(ref)
		}
	}
	harm, err := s.harm(ctx, &workloadPods{}, workload, true)
	limit.Cause, limit.Answer = cmp.Or(harm.Cause, Cause(readiness.CreateRefused)), harm.Answer
	return limit, err
}
