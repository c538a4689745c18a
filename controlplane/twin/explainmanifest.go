package twin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds"
	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/strictjson"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

// ExplainManifest says what would become of the one pod or workload among some objects, which may have been saved from
// a cluster. Objects without a namespace go in the given one.
func (t *Twin) ExplainManifest(ctx context.Context, objects []*unstructured.Unstructured, namespace string) (*Explanation, error) {
	subject, others, err := subjectOf(objects, namespace)
	if err != nil {
		return nil, err
	}
	pod, isPod := subject.(*corev1.Pod)
	if isPod && len(others) == 0 {
		return t.explainNewPod(ctx, pod)
	}
	if cronJob, ok := subject.(*batchv1.CronJob); ok {
		subject = &batchv1.Job{TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, ObjectMeta: cronJob.ObjectMeta, Spec: cronJob.Spec.JobTemplate.Spec}
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(subject)
	if err != nil {
		return nil, err
	}
	var applied applyResult
	objects = append(others, &unstructured.Unstructured{Object: content})
	derived, err := t.derive(ctx, mode{jobsFinish: true}, func(s *simulation) (err error) {
		if applied, err = t.apply(ctx, s, objects, namespace, true); err == nil && applied.refused != nil {
			return fmt.Errorf("%s would be refused: %s", applied.refused[0].Object, applied.refused[0].Message)
		}
		return cmp.Or(err, s.stabilize(ctx), t.checkConfig(ctx, s, objects, namespace, &applied))
	})
	if err != nil {
		return nil, err
	}
	defer derived.Close()
	derived.dryRun = true
	e, err := derived.Explain(ctx, readiness.Ref{Kind: subject.GetObjectKind().GroupVersionKind().Kind, Namespace: subject.GetNamespace(), Name: subject.GetName()})
	if err != nil {
		return nil, err
	}
	if applied.waiting != nil && e.State == readiness.Ready {
		e.State, e.Cause, e.Answer, e.Readiness = readiness.Blocked, Cause(readiness.MissingConfigMap), "it "+applied.waiting[0].Message, readiness.Diagnosis{}
		if strings.Contains(e.Answer, "secret/") {
			e.Cause = Cause(readiness.MissingSecret)
		}
	}
	if e.Notes = append(e.Notes, applied.notes...); e.Scheduling != nil {
		e.Scheduling.DryRun, e.Scheduling.UID = true, ""
	}
	return e, nil
}

// subjectOf returns the only pod or workload, as it would be created, and the other objects.
func subjectOf(objects []*unstructured.Unstructured, namespace string) (subject kube.Object, others []*unstructured.Unstructured, _ error) {
	for _, obj := range objects {
		typed, _ := kinds.Scheme().New(obj.GroupVersionKind())
		candidate, _ := typed.(kube.Object)
		pod, isPod := typed.(*corev1.Pod)
		if _, isController := typed.(*corev1.ReplicationController); !isPod && !isController && podstate.TemplateOf(candidate) == nil {
			others = append(others, obj)
			continue
		} else if subject != nil {
			return nil, nil, errors.New("more than one pod or workload: give just one, or use what-if apply")
		}
		data, err := obj.MarshalJSON()
		if err == nil && obj.GetUID() == "" {
			err = strictjson.Decode(data, typed)
		} else if err == nil {
			// It may come from a newer version.
			err = json.Unmarshal(data, typed)
		}
		if err != nil {
			return nil, nil, err
		}
		if subject = candidate; isPod && (pod.UID != "" || pod.Status.Phase != "") {
			pod = asNew(pod)
			pod.APIVersion, pod.Kind, subject = "v1", "Pod", pod
		}
		subject.SetNamespace(cmp.Or(subject.GetNamespace(), namespace, metav1.NamespaceDefault))
		subject.SetName(cmp.Or(subject.GetName(), subject.GetGenerateName()+"new"))
	}
	if subject == nil {
		return nil, nil, errors.New("no pod and no workload: give one of them")
	}
	return subject, others, nil
}

// explainNewPod explains a pod before it is scheduled, so that its preemption is seen too.
func (t *Twin) explainNewPod(ctx context.Context, pod *corev1.Pod) (_ *Explanation, err error) {
	e := &Explanation{Object: podRef(pod), DryRun: true, State: readiness.Progressing}
	if t.live != nil && t.isMinicp() {
		e.Scheduling, err = explain.ForNew(ctx, t.live.client, pod)
	} else {
		var view *simulation
		if err = t.checkNodes(ctx); err == nil {
			view, err = t.asFound(ctx)
		}
		if err == nil {
			e.Scheduling, err = explain.ForNew(ctx, view.env.Client(), pod)
		}
	}
	if err != nil {
		return nil, err
	}
	if e.Answer = "it " + e.Scheduling.Summary; e.Scheduling.State != explain.Unschedulable && e.Scheduling.State != explain.Gated {
		if view, err := t.asFound(ctx); err == nil && e.Scheduling.State == explain.Preempting {
			e.Cause, e.Nodes = Preempting, view.judge(pod, e.Scheduling).nodeCauses()
		}
		return e, nil
	}

	// Its fixes are tried on a twin that has the pod.
	pod = pod.DeepCopy()
	derived, err := t.derive(ctx, mode{}, func(s *simulation) error {
		for s.pod(pod.Namespace, pod.Name) != nil {
			pod.Name += "-new"
		}
		err := cmp.Or(s.create(ctx, pod), s.stabilize(ctx))
		pod = s.pod(pod.Namespace, pod.Name)
		return err
	})
	if err == nil && (pod == nil || pod.Spec.NodeName != "") {
		err = errors.New("a twin places the pod with no change")
	}
	if e.State = readiness.Stuck; err != nil {
		e.Notes = append(e.Notes, fmt.Sprint("Its suggestions could not be tried: ", err))
		return e, ctx.Err()
	}
	defer derived.Close()
	derived.dryRun = true
	return e, derived.addScheduling(ctx, e, pod, nil)
}
