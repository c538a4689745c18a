package bench

import (
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/minicp-dev/minicp/kubeletsim"
)

func TestStrandedIsWhatNoPodOfTheRunCanUse(t *testing.T) {
	const gpu = "example.com/gpu"
	pool := kubeletsim.NodePool{Name: "gpu", Capacity: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10"), gpu: resource.MustParse("4")}}
	c := newTotals([]corev1.Node{*pool.Node(0), *pool.Node(1)})
	pod := func(node, cpu, gpus string) *corev1.Pod {
		p := &corev1.Pod{Spec: template(cpu).Spec}
		p.Spec.NodeName, p.Spec.Containers[0].Resources.Requests[gpu] = node, resource.MustParse(gpus)
		return p
	}
	// The 1 CPU that is left takes another small pod, but none that uses a GPU.
	c.add(pod("gpu-0", "8", "1"), true)
	c.add(pod("gpu-0", "1", "0"), true)
	waiting := pod("", "8", "1")
	waiting.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{
		Type: corev1.PodScheduled, Message: "0/2 nodes are available: 1 node(s) were unschedulable, 1 Insufficient example.com/gpu. preemption: 0/2 nodes are available: 2 No.",
	}}}
	c.add(waiting, true)
	p := c.placement()
	for _, want := range []ResourceUse{{corev1.ResourceCPU, 20, 9, 0.45, 0}, {gpu, 8, 1, 0.125, 3}} {
		if !slices.Contains(p.Pools[0].Resources, want) {
			t.Errorf("%v lacks %v", p.Pools[0].Resources, want)
		}
	}
	if want := "Insufficient example.com/gpu, node(s) were unschedulable"; p.NodesUsed != 1 || len(p.Pending) != 1 || p.Pending[0].Cause != want {
		t.Errorf("%d nodes are used, and Pending are %v", p.NodesUsed, p.Pending)
	}
}

func TestThresholdsCompareMedians(t *testing.T) {
	report := func(seconds ...float64) Report {
		var runs []Result
		for _, s := range seconds {
			runs = append(runs, Result{Workload: "pods", Size: 10, Seconds: s})
		}
		return Report{Results: []Result{Median(runs)}}
	}
	baseline, now := report(9, 10, 50), report(1, 12, 11, 90)
	for text, exceeded := range map[string]bool{"14%": true, "time=16": false} {
		threshold, err := ParseThreshold(text)
		if err == nil {
			err = now.Check(baseline, []Threshold{threshold})
		}
		if exceeded != errors.Is(err, ErrRegression) || !exceeded && err != nil {
			t.Errorf("11.5 s against 10 s with %s: %v", text, err)
		}
	}
	now.Results[0].Size++
	if err := now.Check(baseline, nil); err == nil || errors.Is(err, ErrRegression) {
		t.Errorf("a baseline of another size: %v", err)
	}
}

func TestWaits(t *testing.T) {
	obj := &unstructured.Unstructured{}
	if err := obj.UnmarshalJSON([]byte(`{"kind":"Widget","metadata":{"generation":2},"status":{"phase":"a=b","size":3,"conditions":[
		{"type":"Ready","status":"True"},{"type":"Synced","status":"True","observedGeneration":1},{"type":"Stalled","status":"False"}]}}`)); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{
		"condition=ready": true, "widget:condition=Stalled=false": true, "condition=Stalled": false, "condition=Synced": false, "condition=Other": false,
		"jsonpath={.status.phase}=a=b": true, "jsonpath={.status.size}=4": false, "jsonpath={.status.size}": true, "jsonpath={.status.none}": false,
		`jsonpath={.status.conditions[?(@.type=="Ready")].status}=True`: true,
	} {
		if wait, err := ParseWait(text); err != nil || wait.metBy(obj) != want {
			t.Errorf("%s is not %t: %v", text, want, err)
		}
	}
	for _, text := range []string{"Ready", "condition=", "jsonpath=.status", "jsonpath={.status[}", "jsonpath={.a}b"} {
		if _, err := ParseWait(text); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}
