package ui

import (
	"cmp"
	"context"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/internal/nodepool"
	"github.com/minicp-dev/minicp/internal/nodestate"
	"github.com/minicp-dev/minicp/internal/podsummary"
)

// NodeMap is the view of the nodes. Their pods are asked for separately, for the nodes that are on the screen.
type NodeMap struct {
	Groups []NodeGroup `json:"groups,omitempty"`
	// Resources are those that any node has, and Namespaces those with a pod.
	Resources  []string `json:"resources,omitempty"`
	Namespaces []string `json:"namespaces,omitempty"`
	// Pending has some pods of each workload that waits for a node.
	Pending     []PendingPods `json:"pending,omitempty"`
	TotalNodes  int           `json:"totalNodes"`
	MatchedPods int           `json:"matchedPods"`
}

// PendingPods are the pods of one workload that have no node.
type PendingPods struct {
	First Pod `json:"first"`
	Count int `json:"count"`
}

// NodeGroup is a pool or a zone.
type NodeGroup struct {
	Name  string `json:"name"`
	Use   Use    `json:"use"`
	Nodes []Node `json:"nodes"`
}

// Node is a node on the map.
type Node struct {
	Name   string            `json:"name"`
	Status string            `json:"status"`
	Health podsummary.Health `json:"health"`
	Taints []string          `json:"taints,omitempty"`
	Use    Use               `json:"use"`
	Pods   int               `json:"pods"`
}

// Use is how much of a resource the pods request.
type Use struct {
	Share float64 `json:"share"`
	Text  string  `json:"text"`
}

func useOf(name corev1.ResourceName, requested, allocatable float64) Use {
	unit, suffix := 1.0, ""
	if name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
		unit, suffix = 1<<30, " GiB"
	}
	number := func(amount float64) string { return strconv.FormatFloat(math.Round(amount/unit*10)/10, 'f', -1, 64) }
	if allocatable == 0 {
		return Use{Text: "none"}
	}
	return Use{requested / allocatable, number(requested) + " of " + number(allocatable) + suffix}
}

func amount(list corev1.ResourceList, name corev1.ResourceName) float64 {
	quantity := list[name]
	return min(quantity.AsApproximateFloat64(), math.MaxInt64)
}

func nodeStatus(node *corev1.Node) (string, podsummary.Health) {
	switch {
	case !nodestate.Ready(node):
		return "NotReady", podsummary.Failed
	case node.Spec.Unschedulable:
		return "Cordoned", podsummary.Waiting
	}
	return "Ready", podsummary.Ready
}

func taintsOf(node *corev1.Node) (taints []string) {
	for _, taint := range node.Spec.Taints {
		taints = append(taints, taint.ToString())
	}
	return taints
}

// maxPendingWorkloads bounds the list above the map.
const maxPendingWorkloads = 100

// nodeMap has the nodes that the filter selects, and those with a pod that it selects.
func (m *mirror) nodeMap(_ context.Context, query url.Values) (view NodeMap, _ error) {
	f, err := filterOf(query)
	if err != nil {
		return view, err
	}
	type group struct {
		nodes                  []Node
		requested, allocatable float64
	}
	var (
		shown     = corev1.ResourceName(cmp.Or(query.Get("resource"), string(corev1.ResourceCPU)))
		groups    = map[string]group{}
		resources = sets.New(string(shown))
		devices   = m.devicesByNode()
	)
	for _, obj := range m.nodes.GetStore().List() {
		node := obj.(*corev1.Node)
		for name, quantity := range node.Status.Allocatable {
			if !quantity.IsZero() {
				resources.Insert(string(name))
			}
		}
		for name := range devices[node.Name] {
			resources.Insert(string(name))
		}
		card, requested, allocatable := Node{Name: node.Name, Taints: taintsOf(node)}, 0.0, amount(node.Status.Allocatable, shown)
		if count, isDevice := devices[node.Name][shown]; isDevice {
			requested, allocatable = count.allocated, count.total
		}
		whole := f.selects(node)
		for _, p := range m.podsOn(node.Name) {
			if requested += amount(p.requests, shown); whole || f.selects(p) {
				card.Pods++
			}
		}
		if view.TotalNodes++; card.Pods == 0 && !whole {
			continue
		}
		card.Status, card.Health = nodeStatus(node)
		card.Use, view.MatchedPods = useOf(shown, requested, allocatable), view.MatchedPods+card.Pods
		name := groupOf(node, query.Get("group"))
		g := groups[name]
		groups[name] = group{append(g.nodes, card), g.requested + requested, g.allocatable + allocatable}
	}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		g := groups[name]
		slices.SortFunc(g.nodes, func(a, b Node) int { return nodepool.ByName(a.Name, b.Name) })
		view.Groups = append(view.Groups, NodeGroup{name, useOf(shown, g.requested, g.allocatable), g.nodes})
	}
	view.Resources, view.Pending = sets.List(resources), m.pending(f)
	view.Namespaces = slices.Sorted(slices.Values(m.pods.GetIndexer().ListIndexFuncValues(cache.NamespaceIndex)))
	return view, nil
}

func (m *mirror) pending(f filter) (pending []PendingPods) {
	for _, p := range m.podsOn("") {
		if !f.selects(p) || p.cell.Health != podsummary.Waiting {
			continue
		}
		if i := slices.IndexFunc(pending, func(g PendingPods) bool {
			return g.First.Namespace == p.Namespace && g.First.Workload == p.cell.Workload
		}); i >= 0 {
			pending[i].Count++
		} else if len(pending) < maxPendingWorkloads {
			pending = append(pending, PendingPods{p.cell, 1})
		}
	}
	return pending
}

// NodePods has pods by the name of their node.
type NodePods map[string][]Pod

func (m *mirror) podsOnNodes(_ context.Context, query url.Values) (NodePods, error) {
	f, err := filterOf(query)
	if err != nil {
		return nil, err
	}
	found := NodePods{}
	for _, name := range query["node"] {
		obj, exists, _ := m.nodes.GetStore().GetByKey(name)
		for _, p := range m.podsOn(name) {
			if exists && f.selects(obj.(*corev1.Node)) || f.selects(p) {
				found[name] = append(found[name], p.cell)
			}
		}
	}
	return found, nil
}

// groupOf returns a node's zone, its own name for "node", or else its pool.
func groupOf(node *corev1.Node, by string) string {
	switch by {
	case "zone":
		return nodepool.Zone(node)
	case "node":
		return node.Name
	}
	return nodepool.Of(node)
}
