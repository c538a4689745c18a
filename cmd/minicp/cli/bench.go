package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	xterm "golang.org/x/term"
	"k8s.io/klog/v2"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/bench"
	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/internal/term"
)

// regressionExitCode tells an exceeded threshold from a failed run.
const regressionExitCode = 2

// benchStep is one workload, ready to run on a set-up.
type benchStep func(context.Context, benchSetup) (bench.Result, error)

func (o *benchOptions) steps(names []string, stdin io.Reader) (steps []benchStep, err error) {
	if slices.Contains(names, "all") {
		names = nil
		if o.cluster.kubeconfig == "" && len(o.configs)+len(o.schedulerConfigs) == 0 {
			names = []string{bench.Startup}
		}
		for _, workload := range bench.Workloads() {
			names = append(names, workload.Name)
		}
	}
	add := func(workload bench.Workload) {
		steps = append(steps, func(ctx context.Context, setup benchSetup) (bench.Result, error) {
			return o.runWorkload(ctx, workload, setup)
		})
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
		objects, err := controlplane.Manifests{Paths: []string{path}, Stdin: stdin}.Read()
		if err != nil {
			return nil, err
		}
		add(bench.FromObjects(path, objects, o.load))
	}
	return steps, nil
}

func (o *benchOptions) run(command *cobra.Command, names []string) error {
	if len(names)+len(o.files)+len(o.earlier) == 0 {
		names = []string{"deployment"}
	}
	workloads := len(names) + len(o.files)
	if slices.Contains(names, "all") {
		workloads += len(bench.Workloads())
	}
	if err := o.check(command.Flags(), workloads*max(len(o.configs), 1)*max(len(o.schedulerConfigs), 1)); err != nil {
		return err
	}
	steps, err := o.steps(names, command.InOrStdin())
	if err != nil {
		return err
	}
	setups, err := o.setups(command.Flags())
	if err != nil {
		return err
	}
	o.clientsGiven = command.Flags().Changed("clients")
	checkThresholds, err := o.readBaseline()
	if err != nil {
		return err
	}
	report := bench.Report{Verbose: o.verbose}
	for _, path := range o.earlier {
		earlier, err := bench.ReadReport(path)
		if err != nil {
			return err
		}
		report.Results = append(report.Results, earlier.Results...)
	}
	klog.SetLoggerWithOptions(klog.Logger{}, klog.ContextualLogger(true))
	o.Progress = showProgress(os.Stderr)
	var measured []bench.Result
	for i := 0; i < len(steps) && err == nil; i++ {
		var results []bench.Result
		results, err = o.repeatStep(command.Context(), steps[i], setups)
		measured = append(measured, results...)
	}
	o.Progress("")
	report.Results = append(report.Results, measured...)
	if len(report.Results) == 0 {
		return err
	}
	// Print the results that were measured before a failure too.
	err = errors.Join(err, report.Formats()[o.output](command.OutOrStdout()))
	if o.html != "" {
		err = errors.Join(err, writeFile(o.html, report.Formats()["html"]))
	}
	if err != nil {
		return err
	}
	if len(steps) > 0 {
		report.Results = measured
	}
	return checkThresholds(report)
}

// repeatStep alternates between the set-ups, so that a change in the machine's load affects them alike. After a
// failure it finishes the round, because the other set-ups may do better.
func (o *benchOptions) repeatStep(ctx context.Context, step benchStep, setups []benchSetup) (results []bench.Result, failures error) {
	runs := make([][]bench.Result, len(setups))
	for round := 0; round < o.repeat && failures == nil; round++ {
		for i := 0; i < len(setups) && (i == 0 || ctx.Err() == nil); i++ {
			environment := bench.Here(buildVersion())
			result, err := step(ctx, setups[i])
			result.Environment, failures = environment, errors.Join(failures, err)
			if result.Error != "" {
				runs[i] = []bench.Result{result}
			} else if result.Workload != "" {
				runs[i] = append(runs[i], result)
			}
		}
	}
	for _, repeats := range runs {
		if len(repeats) > 0 {
			results = append(results, bench.Median(repeats))
		}
	}
	return results, failures
}

// readBaseline returns the check of --threshold.
func (o *benchOptions) readBaseline() (check func(bench.Report) error, _ error) {
	if o.baseline == "" {
		return func(bench.Report) error { return nil }, nil
	}
	var thresholds []bench.Threshold
	for _, text := range o.thresholds {
		threshold, err := bench.ParseThreshold(text)
		if err != nil {
			return nil, err
		}
		thresholds = append(thresholds, threshold)
	}
	baseline, err := bench.ReadReport(o.baseline)
	return func(report bench.Report) error {
		err := report.Check(baseline, thresholds)
		if errors.Is(err, bench.ErrRegression) {
			return exitError{err, regressionExitCode}
		}
		return err
	}, err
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

func (o *benchOptions) runWorkload(ctx context.Context, workload bench.Workload, setup benchSetup) (result bench.Result, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var target bench.Target
	options, stop := o.Options, func() error { return nil }
	if o.cluster.kubeconfig == "" {
		if config := &setup.config; o.Nodes > 0 || config.Nodes == 0 && len(config.NodePools) == 0 {
			config.Nodes = workload.NodesFor(options)
		}
		target, stop, err = o.ownCluster(ctx, setup, fail)
	} else {
		target, err = o.otherCluster()
	}
	if err != nil {
		return result, err
	}
	if target.Seed != 0 && !o.clientsGiven {
		// Concurrent requests would arrive in another order each time.
		options.Clients = 1
	}
	if result, err = workload.Run(ctx, target, options); err != nil {
		err = fmt.Errorf("%s: %w", workload.Name, err)
	}
	return result, errors.Join(err, stop())
}
