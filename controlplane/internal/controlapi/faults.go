package controlapi

import (
	"strconv"

	"github.com/minicp-dev/minicp/controlplane/control"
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
	if problem := c.ValidateFault(obj.Spec); problem != nil {
		return invalid(obj, problem)
	}
	obj.Status = control.FaultStatus{}
	if !dryRun {
		c.Faults.AddNamed(*obj.ObjectMeta.DeepCopy(), obj.Spec)
	}
	return nil
}

func (c Cluster) listFaults() (all []*control.Fault) {
	for _, injection := range c.Faults.All() {
		all = append(all, &control.Fault{ObjectMeta: *injection.Meta.DeepCopy(), Spec: injection.Fault(), Status: control.FaultStatus{Fired: injection.Fired()}})
	}
	return all
}
