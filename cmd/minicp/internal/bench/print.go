package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/minicp-dev/minicp/internal/term"
)

// Report is what -o json prints.
type Report struct {
	Results []Result `json:"results"`
}

// Load reads a report that -o json printed.
func Load(path string) (report Report, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return report, err
	}
	if err := json.Unmarshal(data, &report); err != nil || len(report.Results) == 0 {
		return report, fmt.Errorf("%s is not the output of minicp bench -o json", path)
	}
	return report, nil
}

// Formats lists the values of -o, and how each is written.
func (r Report) Formats() map[string]func(io.Writer) error {
	return map[string]func(io.Writer) error{"table": r.table, "json": r.json, "go": r.benchmarkLines, "html": r.html}
}

func (r Report) json(w io.Writer) error { return json.NewEncoder(w).Encode(r) }

// figure returns the time by which results of a workload are compared.
func (r Result) figure() float64 {
	if r.Workload == "latency" && len(r.Stages) > 0 {
		return r.Stages[len(r.Stages)-1].P50 / 1000
	}
	return r.Seconds
}

// speedup compares result i with the first result of the same workload and size. It is zero for that first result.
func (r Report) speedup(i int) float64 {
	own := r.Results[i]
	first := slices.IndexFunc(r.Results, func(other Result) bool {
		return other.Workload == own.Workload && (other.Size == own.Size || own.Workload == Startup)
	})
	if first == i || own.figure() == 0 {
		return 0
	}
	if base := r.Results[first]; comparedByCPU(own.Workload) && base.CPUMillisPerUnit > 0 && own.CPUMillisPerUnit > 0 {
		return base.CPUMillisPerUnit / own.CPUMillisPerUnit
	}
	return r.Results[first].figure() / own.figure()
}

// rows returns the table for the text and HTML output, header first.
func (r Report) rows() [][]string {
	rows := [][]string{{
		"Workload", "Cluster", "Size", "Nodes", "Time", "Rate", "Scheduled p50/p90/p99", "Done p50/p90/p99", "CPU each", "Peak memory", "Dropped events", "Fsync", "Speedup",
	}}
	known := func(is bool, format string, args ...any) string {
		if !is {
			return "-"
		}
		return fmt.Sprintf(format, args...)
	}
	for i, result := range r.Results {
		latency := func(names ...stage) string {
			at := slices.IndexFunc(result.Stages, func(s Stage) bool { return slices.Contains(names, stage(s.Name)) })
			if at < 0 {
				return "-"
			}
			s := result.Stages[at]
			return fmt.Sprintf("%s/%s/%s ms", short(s.P50), short(s.P90), short(s.P99))
		}
		dropped := "-"
		if result.DroppedEvents != nil {
			dropped = strconv.FormatInt(*result.DroppedEvents, 10)
		}
		rows = append(rows, []string{
			result.Workload, result.Cluster, fmt.Sprintf("%d %s", result.Size, result.Unit), strconv.Itoa(result.Nodes),
			short(result.Seconds) + " s", short(result.PerSecond) + "/s", latency(scheduled), latency(ready, bound, stored, answered),
			known(result.CPUMillisPerUnit > 0, "%s ms", short(result.CPUMillisPerUnit)), known(result.PeakMemoryBytes > 0, "%d MiB", result.PeakMemoryBytes>>20),
			dropped, cmp.Or(result.Fsync, "-"), known(r.speedup(i) > 0, "%sx", short(r.speedup(i))),
		})
	}
	if !slices.ContainsFunc(rows[1:], func(row []string) bool { return row[len(row)-1] != "-" }) {
		for i := range rows {
			rows[i] = rows[i][:len(rows[i])-1]
		}
	}
	return rows
}

// short writes about three significant digits, and never an exponent.
func short(value float64) string {
	decimals := 0
	for limit := 100.0; value < limit && value > 0 && decimals < 3; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

func (r Report) table(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for i, row := range r.rows() {
		for j := range row {
			row[j] = term.Escape(row[j])
			if i == 0 {
				row[j] = strings.ToUpper(row[j])
			}
		}
		if _, err := fmt.Fprintln(table, strings.Join(row, "\t")); err != nil {
			return err
		}
	}
	return table.Flush()
}

// benchmarkLines writes the format that benchstat reads.
func (r Report) benchmarkLines(w io.Writer) error {
	var out strings.Builder
	word := func(text string) string { return strings.ReplaceAll(term.Escape(text), " ", "_") }
	for _, result := range r.Results {
		fmt.Fprintf(&out, "cluster: %s\nfsync: %s\nBenchmarkWorkload/name=%s/size=%d/nodes=%d 1 %.0f ns/op %.1f %s/s", word(result.Cluster),
			word(cmp.Or(result.Fsync, "unknown")), word(result.Workload), result.Size, result.Nodes, result.Seconds*1e9, result.PerSecond, word(result.Unit))
		for _, s := range result.Stages {
			if stage(s.Name) != created {
				fmt.Fprintf(&out, " %.0f %[4]s-p50-ns %.0[2]f %[4]s-p90-ns %.0[3]f %[4]s-p99-ns", s.P50*1e6, s.P90*1e6, s.P99*1e6, word(s.Name))
			}
		}
		if result.PeakMemoryBytes > 0 {
			fmt.Fprintf(&out, " %.0f cpu-ns/each %d peak-B", result.CPUMillisPerUnit*1e6, result.PeakMemoryBytes)
		}
		out.WriteString("\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}
