package ui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/podsummary"
	"github.com/minicp-dev/minicp/internal/term"
)

// Details describe a node or a pod.
type Details struct {
	Status string            `json:"status"`
	Health podsummary.Health `json:"health"`
	Facts  []Fact            `json:"facts"`
	// Node and Containers are a pod's, and Pods are a node's.
	Node       string   `json:"node,omitempty"`
	Containers []string `json:"containers,omitempty"`
	Pods       []Pod    `json:"pods,omitempty"`
	Events     []Event  `json:"events,omitempty"`
	// EventsError says why the events cannot be read.
	EventsError string   `json:"eventsError,omitempty"`
	YAML        string   `json:"yaml"`
	Commands    []string `json:"commands,omitempty"`
}

// Fact is a row of a table.
type Fact struct {
	Name   string   `json:"name"`
	Values []string `json:"values,omitempty"`
}

// Event is a Kubernetes event.
type Event struct {
	Time    time.Time `json:"time"`
	Warning bool      `json:"warning"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Count   int32     `json:"count"`
}

// podOf reads the parameter pod, which is NAMESPACE/NAME.
func podOf(query url.Values) (namespace, name string) {
	namespace, name, _ = strings.Cut(query.Get("pod"), "/")
	return namespace, name
}

func (m *mirror) details(ctx context.Context, query url.Values) (d Details, err error) {
	if query.Has("pod") {
		namespace, name := podOf(query)
		pod, err := m.client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return d, err
		}
		pod.APIVersion, pod.Kind = "v1", "Pod"
		return m.complete(ctx, m.podDetails(pod), pod.Kind, pod)
	}
	node, err := m.client.CoreV1().Nodes().Get(ctx, query.Get("node"), metav1.GetOptions{})
	if err != nil {
		return d, err
	}
	node.APIVersion, node.Kind = "v1", "Node"
	return m.complete(ctx, m.nodeDetails(node), node.Kind, node)
}

func pairs[K ~string, V any](values map[K]V, text func(V) string) (lines []string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		lines = append(lines, string(key)+"="+text(values[key]))
	}
	return lines
}

func (m *mirror) podDetails(pod *corev1.Pod) Details {
	summary := podsummary.Of(pod)
	d := Details{Status: summary.Status, Health: podsummary.HealthOf(pod), Node: pod.Spec.NodeName}
	d.Commands = append([]string{m.minicp("explain", "pod/"+pod.Name, "-n", pod.Namespace)}, m.kubectl("describe", "pod/"+pod.Name, "-n", pod.Namespace)...)
	var images, owners []string
	for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		d.Containers, images = append(d.Containers, c.Name), append(images, c.Image)
	}
	for _, owner := range pod.OwnerReferences {
		owners = append(owners, owner.Kind+"/"+owner.Name)
	}
	d.Facts = []Fact{
		{"Ready", []string{fmt.Sprintf("%d of %d containers", summary.Ready, summary.Total)}}, {"Restarts", []string{fmt.Sprint(summary.Restarts.Count)}},
		{"Owner", owners}, {"Images", images}, {"Address", strings.Fields(pod.Status.PodIP)},
		{"Priority", []string{fmt.Sprint(ptr.Deref(pod.Spec.Priority, 0), " ", pod.Spec.PriorityClassName)}},
		{"Requests", pairs(podresources.Requests(pod), func(q resource.Quantity) string { return q.String() })},
	}
	return d
}

func (m *mirror) nodeDetails(node *corev1.Node) (d Details) {
	d.Status, d.Health = nodeStatus(node)
	pods := m.podsOn(node.Name)
	for _, p := range pods {
		d.Pods = append(d.Pods, p.cell)
	}
	for _, name := range slices.Sorted(maps.Keys(node.Status.Allocatable)) {
		requested, allocatable := 0.0, amount(node.Status.Allocatable, name)
		for _, p := range pods {
			requested += amount(p.requests, name)
		}
		if allocatable > 0 {
			d.Facts = append(d.Facts, Fact{string(name), []string{useOf(name, requested, allocatable).Text}})
		}
	}
	devices := m.devicesByNode()[node.Name]
	for _, name := range slices.Sorted(maps.Keys(devices)) {
		d.Facts = append(d.Facts, Fact{string(name), []string{useOf(name, devices[name].allocated, devices[name].total).Text}})
	}
	d.Facts = append(d.Facts, Fact{"Taints", taintsOf(node)}, Fact{"Kubelet", strings.Fields(node.Status.NodeInfo.KubeletVersion)})
	d.Commands = m.kubectl("drain", node.Name, "--ignore-daemonsets")
	if node.Spec.Unschedulable {
		d.Commands = m.kubectl("uncordon", node.Name)
	}
	return d
}

const maxEvents = 100

// complete adds what objects of both kinds have.
func (m *mirror) complete(ctx context.Context, d Details, kind string, object metav1.Object) (Details, error) {
	d.Facts = append(d.Facts, Fact{"Labels", pairs(object.GetLabels(), strings.Clone)})
	object.SetManagedFields(nil)
	delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	text, err := yaml.Marshal(object)
	if d.YAML = string(text); err != nil {
		return d, err
	}
	about := fields.Set{"involvedObject.kind": kind, "involvedObject.name": object.GetName()}
	list, err := m.client.CoreV1().Events(object.GetNamespace()).List(ctx, metav1.ListOptions{FieldSelector: about.String()})
	if err != nil {
		d.EventsError = err.Error()
	}
	for _, e := range list.Items {
		series := ptr.Deref(e.Series, corev1.EventSeries{})
		at := cmp.Or(series.LastObservedTime.Time, e.LastTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time)
		d.Events = append(d.Events, Event{at, e.Type == corev1.EventTypeWarning, e.Reason, e.Message, max(e.Count, series.Count, 1)})
	}
	slices.SortStableFunc(d.Events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	slices.Reverse(d.Events)
	d.Events = d.Events[:min(len(d.Events), maxEvents)]
	return d, nil
}

// Log is the end of a container's log.
type Log struct {
	Text string `json:"text"`
}

func (m *mirror) log(ctx context.Context, query url.Values) (Log, error) {
	const maxLines, maxBytes = 500, 1 << 20
	if m.Dump != nil {
		return Log{}, errors.New("a dump's logs are not loaded")
	}
	namespace, name := podOf(query)
	options := &corev1.PodLogOptions{Container: query.Get("container"), TailLines: new(int64(maxLines)), LimitBytes: new(int64(maxBytes))}
	result := m.client.CoreV1().Pods(namespace).GetLogs(name, options).Do(ctx)
	text, _ := result.Raw()
	return Log{term.EscapeExcept(string(text), "\n\t")}, result.Error()
}
