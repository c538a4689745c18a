package bench

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/requestcount"
)

// Result is the outcome of one workload.
type Result struct {
	Workload string `json:"workload"`
	Cluster  string `json:"cluster"`
	Version  string `json:"serverVersion"`
	Fsync    string `json:"fsync,omitempty"`
	Seed     uint64 `json:"seed,omitempty"`
	Nodes    int    `json:"nodes"`
	// Copies counts those of a user's manifests, with the replacements in churn.
	Copies int `json:"copies,omitempty"`
	// Size counts Unit, such as 10000 pods.
	Size    int     `json:"size"`
	Unit    string  `json:"unit"`
	Seconds float64 `json:"seconds"`
	// PerSecond counts only what has reached the last stage.
	PerSecond float64 `json:"perSecond"`
	// Stages are the milestones after an object's creation, in order. The last is the one that the run waited for.
	Stages []Stage `json:"stages"`
	// These are left out where they cannot be known.
	CPUMillisPerUnit float64                 `json:"cpuMillisPerUnit,omitempty"`
	PeakMemoryBytes  int64                   `json:"peakMemoryBytes,omitempty"`
	DroppedEvents    *int64                  `json:"droppedEvents,omitempty"`
	Placement        *Placement              `json:"placement,omitempty"`
	Requests         []requestcount.Requests `json:"requests,omitempty"`
	Writes           []requestcount.Writes   `json:"writes,omitempty"`
	// Repeats is set if the workload ran several times. The other fields are then those of the run with the median time.
	Repeats     *Repeats    `json:"repeats,omitempty"`
	Environment Environment `json:"environment,omitzero"`
	// Error is why the workload did not finish. The figures then cover the time until its last progress.
	Error string `json:"error,omitempty"`

	cpu time.Duration
}

// count sets the size, and the figures that depend on it.
func (r *Result) count(size int, stages []Stage) {
	r.Size, r.Stages = size, stages
	if size == 0 || r.Seconds <= 0 {
		return
	}
	done := 0
	for _, s := range stages {
		if s.isFinal() {
			done = s.Count
		}
	}
	r.PerSecond, r.CPUMillisPerUnit = float64(min(done, size))/r.Seconds, millis(r.cpu)/float64(size)
}

// Environment is when and where the client ran.
type Environment struct {
	Date     time.Time `json:"date"`
	Minicp   string    `json:"minicpVersion"`
	Go       string    `json:"goVersion"`
	Platform string    `json:"platform"`
	CPUs     int       `json:"cpus"`
	// These are known on Linux.
	CPUModel    string `json:"cpuModel,omitempty"`
	MemoryBytes uint64 `json:"memoryBytes,omitempty"`
}

// Here describes this machine, now.
func Here(minicpVersion string) Environment {
	e := Environment{
		Date: time.Now().UTC().Truncate(time.Second), Minicp: minicpVersion, Go: runtime.Version(),
		Platform: runtime.GOOS + "/" + runtime.GOARCH, CPUs: runtime.GOMAXPROCS(0), CPUModel: cpuModel(),
	}
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if memory, err := proc.Meminfo(); err == nil {
			e.MemoryBytes = ptr.Deref(memory.MemTotalBytes, 0)
		}
	}
	return e
}

func (e Environment) machine() string {
	text := fmt.Sprintf("%s, %d CPUs", e.Platform, e.CPUs)
	if e.CPUModel != "" {
		text += " (" + e.CPUModel + ")"
	}
	if e.MemoryBytes > 0 {
		text += fmt.Sprintf(", %d GiB", e.MemoryBytes>>30)
	}
	return text
}

// Repeats has the measures of several runs.
type Repeats struct {
	Runs int `json:"runs"`
	// Measures is keyed by the names that --threshold takes.
	Measures map[string]Spread `json:"measures"`

	runs []Result
}

// Spread is one measure over several runs.
type Spread struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
	// Values are in the order of the runs.
	Values []float64 `json:"values"`
}

// Median combines the runs of one workload on one set-up.
func Median(runs []Result) Result {
	if len(runs) == 1 {
		return runs[0]
	}
	result := slices.SortedFunc(slices.Values(runs), func(a, b Result) int { return cmp.Compare(a.figure(), b.figure()) })[(len(runs)-1)/2]
	result.Repeats = &Repeats{Runs: len(runs), Measures: map[string]Spread{}, runs: runs}
	for _, m := range measures() {
		var values []float64
		for _, run := range runs {
			if value, known := m.of(run); known {
				values = append(values, value)
			}
		}
		if sorted, n := slices.Sorted(slices.Values(values)), len(values); n == len(runs) {
			result.Repeats.Measures[m.name] = Spread{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1], Values: values}
		}
	}
	return result
}

// figure returns the time by which results of a workload are compared.
func (r Result) figure() float64 {
	if r.Workload == "latency" && len(r.Stages) > 0 {
		return r.Stages[len(r.Stages)-1].P50 / 1000
	}
	return r.Seconds
}

// comparableTo reports whether two results are of the same work.
func (r Result) comparableTo(other Result) bool {
	sameSize := r.Size == other.Size || r.Workload == Startup || r.Copies > 0 && r.Copies == other.Copies
	return r.Workload == other.Workload && sameSize && r.Error == "" && other.Error == ""
}
