package controlapi

import (
	"cmp"
	"strconv"
	"time"

	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/controlplane/internal/faults"
)

func (c Cluster) faultStorage() *editable[*control.Fault] {
	type T = *control.Fault
	return &editable[T]{
		collection: collection[T]{resource: named[T]("faults"), newList: &control.FaultList{}, items: c.listFaults, columns: []column[T]{
			{"Spec", func(f T) string { return f.Spec.String() }},
			{"Fired", func(f T) string { return strconv.Itoa(f.Status.Fired) }},
		}},
		now: c.Clock.Now, add: c.addFault,
		remove: func(f T) {
			for _, injection := range c.Faults.All() {
				if injection.Meta.Name == f.Name {
					injection.Remove()
				}
			}
		},
	}
}

func (c Cluster) addFault(obj *control.Fault, dryRun bool) error {
	s := obj.Spec
	latency, badLatency := duration("latency", s.Latency)
	watchDelay, badDelay := duration("watchDelay", s.WatchDelay)
	fault := faults.Fault{
		User: s.User, Verb: s.Verb, Resource: s.Resource, Namespace: s.Namespace, Name: s.Name, Times: s.Times, Probability: s.Probability, Seed: s.Seed,
		Status: s.Status, Latency: latency, LoseReply: s.LoseReply, WatchDelay: watchDelay, CloseWatch: s.CloseWatch, ExpireWatch: s.ExpireWatch,
	}
	if problem := cmp.Or(badLatency, badDelay, c.ValidateFault(fault)); problem != nil {
		return invalid(obj, problem)
	}
	obj.Status = control.FaultStatus{}
	if !dryRun {
		c.Faults.AddNamed(*obj.ObjectMeta.DeepCopy(), fault)
	}
	return nil
}

func (c Cluster) listFaults() (all []*control.Fault) {
	text := func(d time.Duration) string {
		if d == 0 {
			return ""
		}
		return d.String()
	}
	for _, injection := range c.Faults.All() {
		f := injection.Fault()
		all = append(all, &control.Fault{
			ObjectMeta: *injection.Meta.DeepCopy(), Status: control.FaultStatus{Fired: injection.Fired()},
			Spec: control.FaultSpec{
				User: f.User, Verb: f.Verb, Resource: f.Resource, Namespace: f.Namespace, Name: f.Name, Times: f.Times, Probability: f.Probability, Seed: f.Seed,
				Status: f.Status, Latency: text(f.Latency), LoseReply: f.LoseReply, WatchDelay: text(f.WatchDelay), CloseWatch: f.CloseWatch, ExpireWatch: f.ExpireWatch,
			},
		})
	}
	return all
}
