package autoscaler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"reflect"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	custommetrics "k8s.io/metrics/pkg/apis/custom_metrics/v1beta2"
	externalmetrics "k8s.io/metrics/pkg/apis/external_metrics/v1beta1"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/quantity"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// adapter reads Pods, Object and External metrics from the servers behind the APIServices
// of custom.metrics.k8s.io and external.metrics.k8s.io, such as prometheus-adapter or KEDA.
type adapter struct {
	client  rest.Interface
	catalog kube.Catalog
}

// read returns a metric's values in milli-units. A Pods metric is keyed by pod name. Any other has a single sum, under
// "".
func (a adapter) read(ctx context.Context, namespace string, pods labels.Selector, spec autoscalingv2.MetricSpec) (map[string]int64, error) {
	switch {
	case spec.Pods != nil:
		values, err := a.custom(ctx, path.Join("namespaces", namespace, "pods", "*"), spec.Pods.Metric, pods)
		byPod := map[string]int64{}
		for _, value := range values {
			byPod[value.DescribedObject.Name] = saturate.MilliValue(value.Value)
		}
		return byPod, err
	case spec.Object != nil:
		target := spec.Object.DescribedObject
		kind := schema.FromAPIVersionAndKind(target.APIVersion, target.Kind).GroupKind()
		resource, known := a.catalog.ResourceFor(kind)
		if !known {
			return nil, fmt.Errorf("no matches for kind %q in group %q", kind.Kind, kind.Group)
		}
		at := path.Join("namespaces", namespace, resource.GroupResource().String(), target.Name)
		if kind == (schema.GroupKind{Kind: "Namespace"}) {
			at = path.Join("namespaces", namespace, "metrics")
		}
		values, err := a.custom(ctx, at, spec.Object.Metric, labels.Everything())
		if err != nil {
			return nil, err
		}
		return map[string]int64{"": saturate.MilliValue(values[0].Value)}, nil
	}
	return a.external(ctx, namespace, spec.External.Metric)
}

// custom tries both versions of the API. Their values and objects have the same form.
func (a adapter) custom(ctx context.Context, at string, metric autoscalingv2.MetricIdentifier, objects labels.Selector) ([]custommetrics.MetricValue, error) {
	var (
		list custommetrics.MetricValueList
		err  error
	)
	for _, version := range []string{"v1beta2", "v1beta1"} {
		err = a.get(ctx, &list, path.Join("/apis", custommetrics.GroupName, version, at, metric.Name),
			map[string]labels.Selector{"labelSelector": objects, "metricLabelSelector": selectorOf(metric)})
		if !apierrors.IsNotFound(err) {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("unable to fetch metrics from custom metrics API: %w", err)
	} else if len(list.Items) == 0 {
		return nil, errors.New("no metrics returned from custom metrics API")
	}
	return list.Items, nil
}

func (a adapter) external(ctx context.Context, namespace string, metric autoscalingv2.MetricIdentifier) (map[string]int64, error) {
	var list externalmetrics.ExternalMetricValueList
	if err := a.get(ctx, &list, path.Join("/apis", externalmetrics.SchemeGroupVersion.String(), "namespaces", namespace, metric.Name),
		map[string]labels.Selector{"labelSelector": selectorOf(metric)}); err != nil {
		return nil, fmt.Errorf("unable to fetch metrics from external metrics API: %w", err)
	} else if len(list.Items) == 0 {
		return nil, errors.New("no metrics returned from external metrics API")
	}
	var sum int64
	for _, item := range list.Items {
		sum = saturate.Add(sum, saturate.MilliValue(item.Value))
	}
	return map[string]int64{"": sum}, nil
}

func selectorOf(metric autoscalingv2.MetricIdentifier) labels.Selector {
	if metric.Selector == nil {
		return labels.Everything()
	}
	return kube.Selector(metric.Selector)
}

func (a adapter) get(ctx context.Context, into runtime.Object, at string, selectors map[string]labels.Selector) error {
	request := a.client.Get().AbsPath(at).SetHeader("Accept", runtime.ContentTypeJSON).Timeout(syncPeriod)
	for parameter, selector := range selectors {
		if !selector.Empty() {
			request.Param(parameter, selector.String())
		}
	}
	body, err := request.DoRaw(ctx)
	if err != nil {
		return err
	}
	if err := quantity.CheckJSON(body, reflect.TypeOf(into)); err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
