package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/requestcount"
)

const requestsTitle = "Requests"

// table is shown alike as text and in HTML.
type table struct {
	Title  string
	Header []string
	Rows   [][]string
}

// tables returns those that have rows. Unless verbose, the requests of built-in components are left out.
func (r Report) tables(verbose bool) []table {
	all := []table{
		r.summary(),
		r.detail("Failures", []string{"Cause"}, failureRows),
		r.detail("Repeats", []string{"Measure", "Runs", "Median", "Min", "Max", "Spread"}, repeatRows),
		r.detail("Placement", []string{"Pool", "Nodes used", "Requested", "Stranded", "Digest"}, placementRows),
		r.detail("Pending pods", []string{"Pods", "Example", "Cause"}, pendingRows),
		r.detail(requestsTitle, []string{"Client", "Verb", "Resource", "Count", "Failed"}, func(r Result) [][]string { return requestRows(r, verbose) }),
		r.detail("Writes for each object", []string{"Client", "Resource", "Objects", "Writes", "Each", "Most", "Busiest"}, func(r Result) [][]string { return writeRows(r, verbose) }),
	}
	return slices.DeleteFunc(all, func(t table) bool { return len(t.Rows) == 0 })
}

// detail starts each row with the workload and the cluster, where the results differ in them.
func (r Report) detail(title string, header []string, rows func(Result) [][]string) table {
	workloads := slices.ContainsFunc(r.Results, func(other Result) bool { return other.Workload != r.Results[0].Workload })
	clusters := slices.ContainsFunc(r.Results, func(other Result) bool { return other.Cluster != r.Results[0].Cluster })
	prefix := func(workload, cluster string) (cells []string) {
		if workloads {
			cells = append(cells, workload)
		}
		if clusters {
			cells = append(cells, cluster)
		}
		return cells
	}
	t := table{Title: title, Header: append(prefix("Workload", "Cluster"), header...)}
	for _, result := range r.Results {
		for _, row := range rows(result) {
			t.Rows = append(t.Rows, append(prefix(result.Workload, result.Cluster), row...))
		}
	}
	return t
}

// speedup compares result i with the first result of the same workload and size. It is zero for that first result.
func (r Report) speedup(i int) float64 {
	own := r.Results[i]
	first := slices.IndexFunc(r.Results, own.comparableTo)
	if first < 0 || first == i || own.figure() == 0 {
		return 0
	}
	if base := r.Results[first]; comparedByCPU(own.Workload) && base.CPUMillisPerUnit > 0 && own.CPUMillisPerUnit > 0 {
		return base.CPUMillisPerUnit / own.CPUMillisPerUnit
	}
	return r.Results[first].figure() / own.figure()
}

func (r Report) summary() table {
	t := table{Header: []string{
		"Workload", "Cluster", "Size", "Nodes", "Time", "Rate", "Scheduled p50/p90/p99", "Done p50/p90/p99", "CPU each", "Peak memory", "Dropped events", "Fsync", "Speedup",
	}}
	known := func(is bool, format string, args ...any) string {
		if !is {
			return "-"
		}
		return fmt.Sprintf(format, args...)
	}
	for i, result := range r.Results {
		latency := func(is func(Stage) bool) string {
			at := slices.IndexFunc(result.Stages, is)
			if at < 0 {
				return "-"
			}
			s := result.Stages[at]
			return fmt.Sprintf("%s/%s/%s ms", short(s.P50), short(s.P90), short(s.P99))
		}
		dropped, took, speedup := "-", short(result.Seconds)+" s", known(r.speedup(i) > 0, "%sx", short(r.speedup(i)))
		if result.DroppedEvents != nil {
			dropped = strconv.FormatInt(*result.DroppedEvents, 10)
		}
		if result.Error != "" {
			took = "failed"
		}
		if r.speedup(i) > 0 && comparedByCPU(result.Workload) && result.CPUMillisPerUnit > 0 && r.Results[slices.IndexFunc(r.Results, result.comparableTo)].CPUMillisPerUnit > 0 {
			speedup += " (CPU)"
		}
		t.Rows = append(t.Rows, []string{
			result.Workload, result.Cluster, fmt.Sprintf("%d %s", result.Size, result.Unit), strconv.Itoa(result.Nodes),
			took, short(result.PerSecond) + "/s", latency(func(s Stage) bool { return stage(s.Name) == scheduled }), latency(Stage.isFinal),
			known(result.CPUMillisPerUnit > 0, "%s ms", short(result.CPUMillisPerUnit)), known(result.PeakMemoryBytes > 0, "%d MiB", result.PeakMemoryBytes>>20),
			dropped, cmp.Or(result.Fsync, "-"), speedup,
		})
	}
	if last := len(t.Header) - 1; !slices.ContainsFunc(t.Rows, func(row []string) bool { return row[last] != "-" }) {
		t.Header = t.Header[:last]
		for i := range t.Rows {
			t.Rows[i] = t.Rows[i][:last]
		}
	}
	return t
}

func failureRows(r Result) [][]string {
	if r.Error == "" {
		return nil
	}
	return [][]string{{r.Error}}
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func repeatRows(r Result) (rows [][]string) {
	if r.Repeats == nil {
		return nil
	}
	for _, m := range measures() {
		if s := r.Repeats.Measures[m.name]; s.Max > 0 {
			rows = append(rows, []string{m.name, strconv.Itoa(r.Repeats.Runs), m.format(s.Median), m.format(s.Min), m.format(s.Max), percent((s.Max - s.Min) / cmp.Or(s.Median, s.Max))})
		}
	}
	return rows
}

func (u ResourceUse) format(amount float64) string {
	if u.Name == corev1.ResourceMemory || u.Name == corev1.ResourceEphemeralStorage || strings.HasPrefix(string(u.Name), corev1.ResourceHugePagesPrefix) {
		return short(amount/(1<<30)) + "Gi"
	}
	return strconv.FormatFloat(amount, 'f', -1, 64)
}

func placementRows(r Result) (rows [][]string) {
	if r.Placement == nil {
		return nil
	}
	for _, pool := range r.Placement.Pools {
		var shares, stranded []string
		for _, use := range pool.Resources {
			if use.Requested > 0 || use.Name != corev1.ResourceEphemeralStorage {
				shares = append(shares, fmt.Sprintf("%s %s", use.Name, percent(use.Share)))
			}
			if use.Stranded > 0 && use.Name != corev1.ResourcePods {
				stranded = append(stranded, fmt.Sprintf("%s %s", use.Name, use.format(use.Stranded)))
			}
		}
		rows = append(rows, []string{
			pool.Name, fmt.Sprintf("%d of %d", pool.NodesUsed, pool.Nodes), strings.Join(shares, ", "), cmp.Or(strings.Join(stranded, ", "), "-"), r.Placement.Digest,
		})
	}
	return rows
}

func pendingRows(r Result) (rows [][]string) {
	if r.Placement != nil {
		for _, group := range r.Placement.Pending {
			rows = append(rows, []string{strconv.Itoa(group.Pods), group.Example, group.Cause})
		}
	}
	return rows
}

// isUsers reports whether a client is the user's controller or scheduler.
func isUsers(c requestcount.Client) bool { return c.User != "" && c.Name != userAgent }

func requestRows(r Result, verbose bool) (rows [][]string) {
	for _, row := range r.Requests {
		if verbose || isUsers(row.Client) {
			rows = append(rows, []string{row.Name, row.Verb, row.Resource, strconv.Itoa(row.Count), strconv.Itoa(row.Failed)})
		}
	}
	return rows
}

func writeRows(r Result, verbose bool) (rows [][]string) {
	for _, row := range r.Writes {
		if verbose || isUsers(row.Client) {
			each := strconv.FormatFloat(float64(row.Count)/float64(row.Objects), 'f', 1, 64)
			rows = append(rows, []string{row.Name, row.Resource, strconv.Itoa(row.Objects), strconv.Itoa(row.Count), each, strconv.Itoa(row.Most), row.Busiest})
		}
	}
	return rows
}

// provenance says when, with what and where the results were measured, once for those that agree in it.
func (r Report) provenance() (lines []string) {
	var seen []string
	for _, result := range r.Results {
		e := result.Environment
		if e.Date.IsZero() {
			continue
		}
		details := fmt.Sprintf("minicp %s, %s, server %s; %s", e.Minicp, e.Go, result.Version, e.machine())
		if result.Seed != 0 {
			details += fmt.Sprintf("; seed %d", result.Seed)
		}
		if key := result.Cluster + e.Date.Format(time.DateOnly) + details; !slices.Contains(seen, key) {
			seen, lines = append(seen, key), append(lines, fmt.Sprintf("%s: %s; %s", result.Cluster, e.Date.Format("2006-01-02 15:04 MST"), details))
		}
	}
	return lines
}
