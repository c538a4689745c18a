package admit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/saturate"
)

func limitRanger(c Cluster) plugin {
	ranges := informer.CacheOf[*corev1.LimitRange](c.Informers.Core().V1().LimitRanges())
	limits := func(namespace string) (items []corev1.LimitRangeItem) {
		found := ranges.InNamespace(namespace)
		slices.SortFunc(found, func(a, b *corev1.LimitRange) int { return strings.Compare(a.Name, b.Name) })
		for _, r := range found {
			items = append(items, r.Spec.Limits...)
		}
		return items
	}
	checkPod := func(w write[corev1.Pod]) error { return podWithinLimits(w.obj, limits(w.GetNamespace())) }
	return plugin{
		mutate: onCreate(func(w write[corev1.Pod]) error {
			defaultResources(w.obj, limits(w.GetNamespace()))
			return nil
		}),
		validate: sequence(onCreate(checkPod), on(checkPod, "resize"), on(func(w write[corev1.PersistentVolumeClaim]) error {
			if w.old != nil && w.old.DeletionTimestamp != nil {
				return nil
			}
			var errs []error
			for _, limit := range limits(w.GetNamespace()) {
				if limit.Type == corev1.LimitTypePersistentVolumeClaim {
					errs = append(errs, checkLimit(limit, corev1.ResourceRequirements{Requests: w.obj.Spec.Resources.Requests})...)
				}
			}
			return utilerrors.NewAggregate(errs)
		})),
	}
}

func defaultResources(pod *corev1.Pod, limits []corev1.LimitRangeItem) {
	if len(limits) == 0 {
		return
	}
	var notes []string
	fill := func(list *corev1.ResourceList, defaults func(corev1.LimitRangeItem) corev1.ResourceList, note string) {
		var filled []string
		for _, limit := range limits {
			for name, quantity := range defaults(limit) {
				if _, set := (*list)[name]; set || limit.Type != corev1.LimitTypeContainer {
					continue
				}
				if *list == nil {
					*list = corev1.ResourceList{}
				}
				(*list)[name], filled = quantity.DeepCopy(), append(filled, string(name))
			}
		}
		if slices.Sort(filled); len(filled) > 0 {
			notes = append(notes, strings.Join(filled, ", ")+note)
		}
	}
	each := func(role string, containers []corev1.Container) {
		for i := range containers {
			c := &containers[i]
			fill(&c.Resources.Requests, func(l corev1.LimitRangeItem) corev1.ResourceList { return l.DefaultRequest }, " request for "+role+c.Name)
			fill(&c.Resources.Limits, func(l corev1.LimitRangeItem) corev1.ResourceList { return l.Default }, " limit for "+role+c.Name)
		}
	}
	each("container ", pod.Spec.Containers)
	each("init container ", pod.Spec.InitContainers)
	if len(notes) > 0 {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "kubernetes.io/limit-ranger", "LimitRanger plugin set: "+strings.Join(notes, "; "))
	}
}

func podWithinLimits(pod *corev1.Pod, limits []corev1.LimitRangeItem) error {
	var errs []error
	for _, limit := range limits {
		switch limit.Type {
		case corev1.LimitTypeContainer:
			for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
				errs = append(errs, checkLimit(limit, container.Resources)...)
			}
		case corev1.LimitTypePod:
			options := resourcehelper.PodResourcesOptions{ExcludeOverhead: true}
			errs = append(errs, checkLimit(limit, corev1.ResourceRequirements{
				Requests: resourcehelper.PodRequests(pod, options), Limits: resourcehelper.PodLimits(pod, options),
			})...)
		}
	}
	return utilerrors.NewAggregate(errs)
}

// checkLimit checks the resources of one container, pod or claim against one LimitRange item.
func checkLimit(limit corev1.LimitRangeItem, asked corev1.ResourceRequirements) (errs []error) {
	check := func(word string, bounds corev1.ResourceList, beyond int, required string) {
		for _, name := range slices.Sorted(maps.Keys(bounds)) {
			bound := bounds[name]
			rule := fmt.Sprintf("%s %s usage per %s is %s", word, name, limit.Type, &bound)
			sides := map[string]corev1.ResourceList{"request": asked.Requests, "limit": asked.Limits}
			if _, set := sides[required][name]; !set {
				errs = append(errs, fmt.Errorf("%s.  No %s is specified", rule, required))
				continue
			}
			for _, side := range []string{required, "request", "limit"} {
				if quantity, set := sides[side][name]; set && quantity.Cmp(bound) == beyond {
					errs = append(errs, fmt.Errorf("%s, but %s is %s", rule, side, &quantity))
					break
				}
			}
		}
	}
	check("minimum", limit.Min, -1, "request")
	if limit.Type == corev1.LimitTypePersistentVolumeClaim {
		check("maximum", limit.Max, 1, "request")
		return errs
	}
	check("maximum", limit.Max, 1, "limit")
	for _, name := range slices.Sorted(maps.Keys(limit.MaxLimitRequestRatio)) {
		most, request, ceiling := limit.MaxLimitRequestRatio[name], asked.Requests[name], asked.Limits[name]
		rule := fmt.Sprintf("%s max limit to request ratio per %s is %s", name, limit.Type, &most)
		if request.IsZero() {
			errs = append(errs, fmt.Errorf("%s, but no request is specified or request is 0", rule))
		} else if ceiling.IsZero() {
			errs = append(errs, fmt.Errorf("%s, but no limit is specified or limit is 0", rule))
		} else if ratio := float64(saturate.MilliValue(ceiling)) / float64(saturate.MilliValue(request)); ratio*1000 > float64(saturate.MilliValue(most)) {
			errs = append(errs, fmt.Errorf("%s, but provided ratio is %f", rule, ratio))
		}
	}
	return errs
}
