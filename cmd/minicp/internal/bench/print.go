package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/minicp-dev/minicp/internal/term"
)

// Report is what -o json prints.
type Report struct {
	Results []Result `json:"results"`
	// Verbose adds the requests of built-in components to the text.
	Verbose bool `json:"-"`
}

// ReadReport reads a report that -o json printed.
func ReadReport(path string) (report Report, err error) {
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
	return map[string]func(io.Writer) error{"table": r.text, "json": r.json, "go": r.benchmarkLines, "html": r.html}
}

func (r Report) json(w io.Writer) error { return json.NewEncoder(w).Encode(r) }

// short writes about three significant digits, and never an exponent.
func short(value float64) string {
	decimals := 0
	for limit := 100.0; value < limit && value > 0 && decimals < 3; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

func (r Report) text(w io.Writer) error {
	var out strings.Builder
	for _, t := range r.tables(r.Verbose) {
		if t.Title != "" {
			out.WriteString(t.Title + "\n")
		}
		columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
		// A strings.Builder does not fail.
		_, _ = fmt.Fprintln(columns, strings.ToUpper(strings.Join(t.Header, "\t")))
		for _, row := range t.Rows {
			for i := range row {
				row[i] = term.Line(row[i])
			}
			_, _ = fmt.Fprintln(columns, strings.Join(row, "\t"))
		}
		_ = columns.Flush()
		out.WriteString("\n")
	}
	for _, line := range r.provenance() {
		out.WriteString(term.Line(line) + "\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// benchmarkLines writes the format that benchstat reads.
func (r Report) benchmarkLines(w io.Writer) error {
	var out strings.Builder
	word := func(text string) string { return strings.ReplaceAll(term.Escape(text), " ", "_") }
	// These are comments, because benchstat would not compare results whose configuration lines differ.
	for _, line := range r.provenance() {
		out.WriteString("# " + term.Line(line) + "\n")
	}
	var runs []Result
	for _, result := range r.Results {
		if result.Repeats != nil && result.Repeats.runs != nil {
			runs = append(runs, result.Repeats.runs...)
		} else if result.Error == "" {
			runs = append(runs, result)
		}
	}
	for _, result := range runs {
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
