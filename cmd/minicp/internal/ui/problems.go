package ui

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/controlplane/twin"
	"github.com/minicp-dev/minicp/internal/nodepool"
)

// Problems is what minicp explain -A reports.
type Problems struct {
	Report twin.Report `json:"report"`
	// Time is when the cluster was read. A dump has none.
	Time time.Time `json:"time,omitzero"`
	// Zones and Nodes are what a what-if can be asked about.
	Zones   []string `json:"zones,omitempty"`
	Nodes   []string `json:"nodes,omitempty"`
	Command string   `json:"command"`
}

// problems seeks fixes only if it is asked to, since they take much longer than the answers.
func (m *mirror) problems(ctx context.Context, query url.Values) (p Problems, _ error) {
	f, err := filterOf(query)
	if err != nil {
		return p, err
	}
	fixes, zones := 0, sets.New[string]()
	if query.Has("fixes") {
		fixes = twin.MaxFixes
	}
	for _, node := range m.nodes.GetStore().List() {
		zones.Insert(nodepool.Zone(node.(*corev1.Node)))
	}
	p.Zones, p.Nodes, p.Command = sets.List(zones.Delete("")), slices.SortedFunc(slices.Values(m.nodes.GetStore().ListKeys()), nodepool.ByName), m.minicp("explain", "-A")
	err = m.withTwin(func(s *snapshot) error {
		report, err := recall(&m.twins, s.problems, fixes, func() (*twin.Report, error) { return s.Problems(ctx, "", fixes) })
		if err != nil {
			return err
		}
		p.Report = *report
		p.Report.Problems = slices.DeleteFunc(slices.Clone(report.Problems), func(problem twin.Problem) bool { return !m.concerns(f, problem) })
		if m.Dump == nil {
			p.Time = s.taken
		}
		return nil
	})
	return p, err
}

// concerns reports whether a filter selects a problem's object or one of its pods.
func (m *mirror) concerns(f filter, p twin.Problem) bool {
	selects := func(followed cache.SharedIndexInformer, name string) bool {
		obj, exists, _ := followed.GetStore().GetByKey(cache.NewObjectName(p.Object.Namespace, name).String())
		return exists && f.selects(obj.(metav1.Object))
	}
	return f.selects(&metav1.ObjectMeta{Namespace: p.Object.Namespace, Name: p.Object.Name}) || p.Object.Kind == "Node" && selects(m.nodes, p.Object.Name) ||
		slices.ContainsFunc(p.Pods, func(name string) bool { return selects(m.pods, name) })
}

// WhatIf is what minicp what-if reports.
type WhatIf struct {
	Result  *twin.Result `json:"result"`
	Command string       `json:"command"`
}

// whatIf takes the question, drain or fail, and a target: node/NAME, pool/NAME or zone/NAME.
func (m *mirror) whatIf(ctx context.Context, query url.Values) (w WhatIf, _ error) {
	question := query.Get("question")
	ask := map[string]func(*twin.Twin, context.Context, twin.NodeSelection) (*twin.Result, error){"drain": (*twin.Twin).Drain, "fail": (*twin.Twin).Fail}[question]
	by, name, _ := strings.Cut(query.Get("target"), "/")
	var names []string
	for _, obj := range m.nodes.GetStore().List() {
		if node := obj.(*corev1.Node); groupOf(node, by) == name {
			names = append(names, node.Name)
		}
	}
	if slices.Sort(names); ask == nil || names == nil {
		return w, fmt.Errorf("there is no %s %q to %s", by, name, question)
	}
	w.Command = m.minicp(append([]string{"what-if", question}, names...)...)
	err := m.withTwin(func(s *snapshot) (err error) {
		w.Result, err = ask(s.Twin, ctx, twin.NodeSelection{Names: names})
		return err
	})
	return w, err
}
