package admit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/inmemory"
	"github.com/minicp-dev/minicp/internal/informer"
)

func taintNewNodes(Cluster) plugin {
	return plugin{mutate: onCreate(func(w write[corev1.Node]) error {
		// A built-in kubelet registers its node as Ready, so the taint would be removed at once.
		if _, builtIn := inmemory.UserFrom(w.ctx); builtIn {
			return nil
		}
		taint := corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}
		if !slices.ContainsFunc(w.obj.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			w.obj.Spec.Taints = append(w.obj.Spec.Taints, taint)
		}
		return nil
	})}
}

func defaultTolerations(Cluster) plugin {
	return plugin{mutate: on(func(w write[corev1.Pod]) error {
		tolerations := &w.obj.Spec.Tolerations
		for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
			if !slices.ContainsFunc(*tolerations, func(t corev1.Toleration) bool {
				return (t.Key == key || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
			}) {
				*tolerations = append(*tolerations, corev1.Toleration{
					Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300)),
				})
			}
		}
		return nil
	})}
}

func priority(c Cluster) plugin {
	classes := informer.CacheOf[*schedulingv1.PriorityClass](c.Informers.Scheduling().V1().PriorityClasses())
	byDefault := classes.Index("default", func(class *schedulingv1.PriorityClass) []string {
		return []string{strconv.FormatBool(class.GlobalDefault)}
	})
	return plugin{
		mutate: on(func(w write[corev1.Pod]) error {
			spec := &w.obj.Spec
			if w.old != nil {
				spec.Priority = cmp.Or(spec.Priority, w.old.Spec.Priority)
				spec.PreemptionPolicy = cmp.Or(spec.PreemptionPolicy, w.old.Spec.PreemptionPolicy)
				return nil
			}
			class := &schedulingv1.PriorityClass{}
			if spec.PriorityClassName != "" {
				if class = classes.Get("", spec.PriorityClassName); class == nil {
					return fmt.Errorf("no PriorityClass with name %v was found", spec.PriorityClassName)
				}
			} else if defaults := byDefault("true"); len(defaults) > 0 {
				class = slices.MinFunc(defaults, func(a, b *schedulingv1.PriorityClass) int { return cmp.Compare(a.Value, b.Value) })
			}
			policy := ptr.Deref(class.PreemptionPolicy, corev1.PreemptLowerPriority)
			if spec.Priority != nil && *spec.Priority != class.Value {
				return fmt.Errorf("the integer value of priority (%d) must not be provided in pod spec; priority admission controller computed %d from the given PriorityClass name", *spec.Priority, class.Value)
			}
			if spec.PreemptionPolicy != nil && *spec.PreemptionPolicy != policy {
				return fmt.Errorf("the string value of PreemptionPolicy (%s) must not be provided in pod spec; priority admission controller computed %s from the given PriorityClass name", *spec.PreemptionPolicy, policy)
			}
			spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = class.Name, new(class.Value), &policy
			return nil
		}),
		validate: on(func(w write[schedulingv1.PriorityClass]) error {
			for _, other := range byDefault("true") {
				if w.obj.GlobalDefault && (w.old == nil || other.Name != w.obj.Name) {
					return fmt.Errorf("PriorityClass %v is already marked as default. Only one default can exist", other.Name)
				}
			}
			return nil
		}),
	}
}

func runtimeClass(c Cluster) plugin {
	classes := informer.CacheOf[*nodev1.RuntimeClass](c.Informers.Node().V1().RuntimeClasses())
	classOf := func(pod *corev1.Pod) (*nodev1.RuntimeClass, error) {
		name := pod.Spec.RuntimeClassName
		if name == nil {
			return nil, nil
		}
		if *name == "" {
			return nil, internalError{errors.New("resource name may not be empty")}
		} else if problems := content.IsPathSegmentName(*name); len(problems) > 0 {
			return nil, internalError{fmt.Errorf("invalid resource name %q: %v", *name, problems)}
		}
		if class := classes.Get("", *name); class != nil {
			return class, nil
		}
		return nil, fmt.Errorf("pod rejected: RuntimeClass %q not found", *name)
	}
	return plugin{
		mutate: onCreate(func(w write[corev1.Pod]) error {
			class, err := classOf(w.obj)
			if class == nil {
				return err
			}
			return applyRuntimeClass(&w.obj.Spec, class.DeepCopy())
		}),
		validate: onCreate(func(w write[corev1.Pod]) error {
			class, err := classOf(w.obj)
			switch overhead := w.obj.Spec.Overhead; {
			case err != nil:
				return err
			case class != nil && class.Overhead != nil:
				if !equality.Semantic.DeepEqual(overhead, class.Overhead.PodFixed) {
					return errOverhead
				}
			case overhead != nil:
				return errors.New("pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead")
			}
			return nil
		}),
	}
}

var errOverhead = errors.New("pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead")

func applyRuntimeClass(spec *corev1.PodSpec, class *nodev1.RuntimeClass) error {
	if class.Overhead != nil {
		if len(spec.Overhead) > 0 && !equality.Semantic.DeepEqual(spec.Overhead, class.Overhead.PodFixed) {
			return errOverhead
		}
		spec.Overhead = class.Overhead.PodFixed
	}
	if class.Scheduling == nil {
		return nil
	}
	selector := class.Scheduling.NodeSelector
	for key, value := range selector {
		if own, set := spec.NodeSelector[key]; set && own != value {
			return fmt.Errorf("conflict: runtimeClass.scheduling.nodeSelector[%s] = %s; pod.spec.nodeSelector[%s] = %s", key, value, key, own)
		}
	}
	if selector != nil {
		maps.Copy(selector, spec.NodeSelector)
		spec.NodeSelector = selector
	}
	for _, toleration := range class.Scheduling.Tolerations {
		if !slices.ContainsFunc(spec.Tolerations, func(own corev1.Toleration) bool { return equality.Semantic.DeepEqual(own, toleration) }) {
			spec.Tolerations = append(spec.Tolerations, toleration)
		}
	}
	return nil
}
