package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	xterm "golang.org/x/term"
	"k8s.io/klog/v2"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/bench"
	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/internal/term"
)

type benchOptions struct {
	bench.Options
	cluster                clusterFlags
	files, earlier         []string
	output, html, label    string
	fsync, throwaway       bool
	launch                 string
	pids                   []int
	cpuProfile, memProfile string
}

func newBenchCommand() *cobra.Command {
	var o benchOptions
	command := &cobra.Command{
		Use:   "bench [WORKLOAD...]",
		Short: "Time workloads on a cluster of its own, or on any other",
		Long: `Times workloads as a client over HTTPS sees them, and checks the state that they
end in. Each gets a new cluster, unless --kubeconfig names one: there it works in a
namespace of its own, adds Nodes if there are too few, and deletes what it created.

A pod's latencies count from the request that creates it or, if a controller
creates it, from when the watch first shows it.

Workloads (default: deployment; "all" is every one):
` + bench.Describe(),
		Example: `  minicp bench
  minicp bench statefulset --size 500 --nodes 20
  minicp bench deployment --kubeconfig ./other -o json > other.json
  minicp bench deployment --beside other.json --html report.html`,
		RunE:        o.run,
		Annotations: map[string]string{finishesOnInterrupt: "true"},
	}
	flags := command.Flags()
	flags.StringVar(&o.cluster.kubeconfig, "kubeconfig", "", "run on this cluster instead of one of its own")
	flags.StringVar(&o.cluster.overrides.CurrentContext, "context", "", "the context of --kubeconfig to use")
	flags.IntVar(&o.Size, "size", 0, "how many pods or objects (default: the workload's)")
	flags.IntVar(&o.Nodes, "nodes", 0, "how many nodes (default: the workload's)")
	flags.IntVar(&o.Clients, "clients", 32, "how many requests are sent concurrently")
	flags.DurationVar(&o.Patience, "patience", time.Minute, "fail after this long without progress")
	flags.StringArrayVarP(&o.files, "filename", "f", nil, "a workload of your own: manifests whose pods are waited for")
	flags.BoolVar(&o.fsync, "fsync", false, "have its own cluster sync to disk, as one with a data dir does")
	flags.StringVarP(&o.output, "output", "o", "table", "table, json, go (for benchstat) or html")
	flags.StringVar(&o.html, "html", "", "also write a report with plots to this file")
	flags.StringArrayVar(&o.earlier, "beside", nil, "show the results of an earlier -o json beside these; with no workload, only those")
	flags.StringVar(&o.label, "label", "", "what to call the cluster in the results")
	flags.IntSliceVar(&o.pids, "pids", nil, "with --kubeconfig: the cluster's processes, to measure their CPU and memory (Linux)")
	flags.BoolVar(&o.throwaway, "no-cleanup", false, "with --kubeconfig: keep what the run created")
	flags.StringVar(&o.launch, "launch", "", "for startup with --kubeconfig: a program that starts that cluster and returns when it is up")
	flags.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile of the timed part to this file")
	flags.StringVar(&o.memProfile, "memprofile", "", "write a heap profile at the end of the timed part to this file")
	return command
}

// benchStep is one workload, ready to run.
type benchStep func(context.Context) (bench.Result, error)

func (o *benchOptions) check(steps int) error {
	external, profiled := o.cluster.kubeconfig != "", o.cpuProfile != "" || o.memProfile != ""
	switch {
	case bench.Report{}.Formats()[o.output] == nil:
		return fmt.Errorf("-o %s: choose table, json, go or html", o.output)
	case o.Size < 0 || o.Size > 1<<24 || o.Nodes < 0 || o.Clients < 1 || o.Clients > 10_000:
		return errors.New("--size, --nodes and --clients take counts of 1 or more: up to 16 million, 20,000 and 10,000")
	case external && (profiled || o.fsync):
		return errors.New("--fsync, --cpuprofile and --memprofile are about its own cluster: leave them out with --kubeconfig")
	case !external && (o.pids != nil || o.launch != "" || o.cluster.overrides.CurrentContext != ""):
		return errors.New("--pids, --launch and --context are about another cluster: name it with --kubeconfig")
	case profiled && steps > 1:
		return errors.New("a profile is of one workload: name just one")
	}
	// Check the output paths now, because a run can take minutes.
	for _, output := range []struct {
		path string
		kind outputKind
	}{{o.html, reportOutput}, {o.cpuProfile, profileOutput}, {o.memProfile, profileOutput}} {
		if output.path == "" {
			continue
		}
		if dir, err := os.Stat(filepath.Dir(output.path)); err != nil || !dir.IsDir() {
			return fmt.Errorf("cannot write %s: its directory does not exist", output.path)
		}
		if err := output.kind.checkPath(output.path); err != nil {
			return err
		}
	}
	return nil
}

func (o *benchOptions) steps(names []string) (steps []benchStep, err error) {
	if slices.Contains(names, "all") {
		names = nil
		if o.cluster.kubeconfig == "" {
			names = []string{bench.Startup}
		}
		for _, workload := range bench.Workloads() {
			names = append(names, workload.Name)
		}
	} else if len(names)+len(o.files)+len(o.earlier) == 0 {
		names = []string{"deployment"}
	}
	add := func(workload bench.Workload) {
		steps = append(steps, func(ctx context.Context) (bench.Result, error) { return o.runWorkload(ctx, workload) })
	}
	for _, name := range names {
		if name == bench.Startup {
			steps = append(steps, o.runStartup)
			continue
		}
		workload, err := bench.Find(name)
		if err != nil {
			return nil, err
		}
		add(workload)
	}
	for _, path := range o.files {
		objects, err := controlplane.ReadManifests(path)
		if err != nil {
			return nil, err
		}
		add(bench.FromObjects(path, objects))
	}
	return steps, o.check(len(steps))
}

func (o *benchOptions) run(command *cobra.Command, names []string) (err error) {
	steps, err := o.steps(names)
	if err != nil {
		return err
	}
	var report bench.Report
	for _, path := range o.earlier {
		earlier, err := bench.Load(path)
		if err != nil {
			return err
		}
		report.Results = append(report.Results, earlier.Results...)
	}
	klog.SetLoggerWithOptions(klog.Logger{}, klog.ContextualLogger(true))
	o.Progress = showProgress(os.Stderr)
	for _, step := range steps {
		var result bench.Result
		if result, err = step(command.Context()); err != nil {
			break
		}
		report.Results = append(report.Results, result)
	}
	o.Progress("")
	if len(report.Results) == 0 {
		return err
	}
	// Print the results that were measured before a failure too.
	err = errors.Join(err, report.Formats()[o.output](command.OutOrStdout()))
	if o.html != "" {
		err = errors.Join(err, writeFile(o.html, report.Formats()["html"]))
	}
	return err
}

func writeFile(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

// showProgress returns a progress printer. On a terminal it rewrites one line. Elsewhere it prints a line every few
// seconds.
func showProgress(out *os.File) func(string) {
	terminal, last := xterm.IsTerminal(int(out.Fd())), time.Now()
	return func(text string) {
		if terminal {
			_, _ = fmt.Fprint(out, "\r\033[K", term.Escape(text))
		} else if text != "" && time.Since(last) > 5*time.Second {
			last = time.Now()
			_, _ = fmt.Fprintln(out, term.Escape(text))
		}
	}
}

func (o *benchOptions) runWorkload(ctx context.Context, workload bench.Workload) (result bench.Result, err error) {
	var target bench.Target
	stop := func() error { return nil }
	if o.cluster.kubeconfig == "" {
		target, stop, err = o.ownCluster(ctx, workload.Sized(o.Options).Nodes)
	} else {
		target, err = o.otherCluster()
	}
	if err != nil {
		return result, err
	}
	target.Label = cmp.Or(o.label, target.Label)
	if result, err = workload.Run(ctx, target, o.Options); err != nil {
		err = fmt.Errorf("%s: %w", workload.Name, err)
	}
	return result, errors.Join(err, stop())
}
