package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
)

// Workload is something to time.
type Workload struct {
	Name, About string
	unit        string
	size, nodes int
	execute     func(context.Context, *run) error
	// ofUser is set for the user's own manifests.
	ofUser bool
}

// Workloads lists the built-in ones.
func Workloads() []Workload {
	builtIn := func(name, about, unit string, size, nodes int, execute func(context.Context, *run) error) Workload {
		return Workload{Name: name, About: about, unit: unit, size: size, nodes: nodes, execute: execute}
	}
	return []Workload{
		builtIn("deployment", "one Deployment, until its pods are Ready", "pods", 10_000, 1000, deployment(plain)),
		builtIn("spread", "the same, with a topology spread constraint on every pod", "pods", 10_000, 1000, deployment(spread)),
		builtIn("anti-affinity", "the same, with preferred anti-affinity on every pod", "pods", 10_000, 1000, deployment(antiAffinity)),
		builtIn("pods", "pods created by many clients, until Ready", "pods", 5000, 500, pods),
		builtIn("statefulset", "a Parallel StatefulSet, up until Ready and down again", "pods", 2000, 100, statefulSet),
		builtIn("preemption", "on each node, a pod that needs three victims, until Ready", "pods", 0, 500, preemption),
		builtIn("volumes", "pairs of a volume and a claim created by many clients, until Bound", "pairs", 500, 3, volumes),
		builtIn("devices", "one Deployment whose pods each claim a device, of 8 on each node, until Ready", "pods", 2000, 250, devices),
		builtIn("latency", "one pod at a time, until Ready", "pods", 100, 100, latency),
		builtIn("configmaps", "ConfigMaps of 1 KiB created by many clients", "objects", 10_000, 3, configMaps),
		builtIn("rollout", "a Deployment's rolling update, one pod at a time", "pods", 500, 100, rollout),
		builtIn("daemonset", "a DaemonSet's image update, one node at a time", "pods", 0, 500, daemonSet),
		builtIn("job", "an Indexed Job, 40 pods at a time, until Complete", "pods", 2000, 100, indexedJob),
		builtIn("apps", "Deployments of 15 two-container pods with a Service each, until all are endpoints", "pods", 3000, 100, apps),
		builtIn("custom-resources", "an apply and a status patch of each, until ten JSON watchers have seen both", "objects", 2000, 3, customResources),
		builtIn("lists", "among these pods, lists with limit=1, of an empty namespace and by node", "lists", 4000, 100, lists),
	}
}

// comparedByCPU reports whether a workload's speedup is by CPU time, where that is known. In these, the client's share of
// the wall time is too large.
func comparedByCPU(workload string) bool {
	return workload == "apps" || workload == "custom-resources" || workload == "lists"
}

// Find returns the built-in workload of that name.
func Find(name string) (Workload, error) {
	all := Workloads()
	if i := slices.IndexFunc(all, func(w Workload) bool { return w.Name == name }); i >= 0 {
		return all[i], nil
	}
	names := []string{Startup}
	for _, w := range all {
		names = append(names, w.Name)
	}
	return Workload{}, fmt.Errorf("unknown workload %q: choose from %s", name, strings.Join(names, ", "))
}

// Describe lists the workloads, for help.
func Describe() string {
	lines := []string{fmt.Sprintf("  %-17s launching a cluster of 3 nodes, until a first pod is Ready", Startup)}
	for _, w := range Workloads() {
		lines = append(lines, fmt.Sprintf("  %-17s %s (%d on %d nodes)", w.Name, w.About, cmp.Or(w.size, w.nodes), w.nodes))
	}
	return strings.Join(lines, "\n")
}
