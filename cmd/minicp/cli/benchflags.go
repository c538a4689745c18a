package cli

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/bench"
	"github.com/minicp-dev/minicp/cmd/minicp/internal/configfile"
)

type benchOptions struct {
	bench.Options
	load  bench.Load
	files []string
	waits []string
	// clientsGiven is set if --clients was.
	clientsGiven bool

	// These are about its own cluster.
	configs, schedulerConfigs []string
	// flagValues is where the flags that are also keys of the configuration file are bound.
	flagValues               configfile.File
	fsync, awaitClient       bool
	writeKubeconfig, program string
	cpuProfile, memProfile   string

	// These are about another.
	cluster   clusterFlags
	throwaway bool
	launch    string
	pids      []int

	repeat                        int
	earlier, thresholds           []string
	output, html, label, baseline string
	verbose                       bool
}

func newBenchCommand() *cobra.Command {
	var o benchOptions
	command := &cobra.Command{
		Use:   "bench [WORKLOAD...]",
		Short: "Time workloads on a cluster of its own, or on any other",
		Long: `Times workloads as a client over HTTPS sees them, checks the state that they end
in, and reports where the pods went and which requests each client made. Each run
gets a new cluster, unless --kubeconfig names one: there it deletes what it created.

The exit code is 1 if a workload fails or cannot finish, and 2 if a --threshold is exceeded.

Workloads (default: deployment; "all" is every one):
` + bench.Describe(),
		Example: `  minicp bench statefulset --size 500 --nodes 20
  minicp bench -f job.yaml --size 200 --rate 20
  minicp bench -f mix.yaml --config pools.yaml --seed 1 --scheduler-config default --scheduler-config pack.yaml
  minicp bench -f crd-and-sample.yaml --size 100 --run ./operator --wait condition=Ready
  minicp bench --repeat 5 --baseline main.json --threshold 10%
  minicp bench deployment --kubeconfig ./other -o json > other.json
  minicp bench deployment --beside other.json --html report.html`,
		RunE:        o.run,
		Annotations: map[string]string{finishesOnInterrupt: "true"},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringArrayVarP(&o.files, "filename", "f", nil, "a workload of your own: a manifest or a directory of them, or - for standard input")
	flags.IntVar(&o.Size, "size", 0, "how many pods or objects (default: the workload's); with -f, how many copies, numbered by "+bench.IndexVariable)
	flags.Float64Var(&o.load.Rate, "rate", 0, "with -f: create this many copies a second (default: all at once)")
	flags.IntVar(&o.load.ChurnPercent, "churn", 0, "with -f: once all is ready, replace this percentage of the copies")
	flags.IntVar(&o.load.ChurnCycles, "churn-cycles", 1, "how many times to do that")
	flags.StringArrayVar(&o.waits, "wait", nil, "with -f: wait for [KIND:]condition=TYPE[=STATUS] or [KIND:]jsonpath={PATH}[=VALUE] instead of readiness")
	flags.BoolVar(&o.AllowPending, "allow-pending", false, "succeed if all that is left are pods that fit on no node")
	flags.IntVar(&o.Clients, "clients", 32, "how many requests are sent concurrently; in a seeded cluster the default is 1")
	flags.DurationVar(&o.Patience, "patience", time.Minute, "fail after this long without progress")
	flags.DurationVar(&o.Grace, "grace", 2*time.Second, "fail after this long if a known cause blocks the workload")

	flags.IntVar(&o.Nodes, "nodes", 0, "how many nodes (default: the cluster's or --config's, and without any the workload's)")
	flags.StringArrayVar(&o.configs, "config", nil, "set its own cluster up as minicp up --config does; repeat it to compare, with 'default' for none")
	flags.StringArrayVar(&o.schedulerConfigs, "scheduler-config", nil, "a KubeSchedulerConfiguration file; repeat it to compare, with 'default' for none")
	flags.Uint64Var(&o.flagValues.Seed, "seed", 0, "make names, placement and victims the same on every run, as minicp up --seed does")
	flags.BoolVar(&o.flagValues.Lenient, "lenient", false, "assume that simulated pods do their job, as minicp up --lenient does")
	flags.BoolVar(&o.fsync, "fsync", false, "have its own cluster sync to disk, as one with a data dir does")
	flags.StringVar(&o.program, "run", "", "a shell command that runs your controller or scheduler against each cluster, with KUBECONFIG set")
	flags.StringVar(&o.writeKubeconfig, "write-kubeconfig", "", "keep a kubeconfig for its own cluster in this file while that runs")
	flags.BoolVar(&o.awaitClient, "await-client", false, "with --write-kubeconfig: start timing once another client has started a watch")
	flags.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile of the timed part to this file")
	flags.StringVar(&o.memProfile, "memprofile", "", "write a heap profile at the end of the timed part to this file")

	flags.StringVar(&o.cluster.kubeconfig, "kubeconfig", "", "run on this cluster instead of one of its own")
	flags.StringVar(&o.cluster.overrides.CurrentContext, "context", "", "the context of --kubeconfig to use")
	flags.IntSliceVar(&o.pids, "pids", nil, "with --kubeconfig: the cluster's processes, to measure their CPU and memory (Linux)")
	flags.BoolVar(&o.throwaway, "no-cleanup", false, "with --kubeconfig: keep what the run created")
	flags.StringVar(&o.launch, "launch", "", "for startup with --kubeconfig: a program that starts that cluster and returns when it is up")

	flags.IntVar(&o.repeat, "repeat", 1, "run each workload this many times, and report the median and the spread")
	flags.StringVar(&o.baseline, "baseline", "", "compare with the results of an earlier -o json")
	flags.StringSliceVar(&o.thresholds, "threshold", []string{"time=10%"}, "by how much time, cpu, memory, nodes, pending or writes may exceed the baseline")
	flags.StringArrayVar(&o.earlier, "beside", nil, "show the results of an earlier -o json beside these; with no workload, only those")
	flags.StringVar(&o.label, "label", "", "what to call the cluster in the results")
	flags.StringVarP(&o.output, "output", "o", "table", "table, json, go (for benchstat) or html")
	flags.BoolVarP(&o.verbose, "verbose", "v", false, "list the requests of all clients in the table, not only those of your own programs")
	flags.StringVar(&o.html, "html", "", "also write a report with plots to this file")
	return command
}

// check rejects flags that are out of range or contradict each other. results is how many the command will measure.
func (o *benchOptions) check(flags *pflag.FlagSet, results int) error {
	given := func(names ...string) string {
		if i := slices.IndexFunc(names, flags.Changed); i >= 0 {
			return names[i]
		}
		return ""
	}
	external := o.cluster.kubeconfig != ""
	own := given("fsync", "cpuprofile", "memprofile", "config", "scheduler-config", "seed", "lenient", "run", "write-kubeconfig", "await-client")
	switch load := given("rate", "churn", "churn-cycles", "wait"); {
	case bench.Report{}.Formats()[o.output] == nil:
		return fmt.Errorf("-o %s: choose table, json, go or html", o.output)
	case o.Size < 0 || o.Size > 1<<24 || o.Nodes < 0 || o.Clients < 1 || o.Clients > 10_000:
		return errors.New("--size, --nodes and --clients take counts of 1 or more: up to 16 million, 20,000 and 10,000")
	case o.repeat < 1 || o.repeat > 1000 || o.load.ChurnCycles < 1 || o.load.ChurnCycles > 1000 || o.Size*o.load.ChurnCycles > 1<<24:
		return errors.New("--repeat and --churn-cycles take counts from 1 to 1,000, for up to 16 million copies in all")
	case o.load.ChurnPercent < 0 || o.load.ChurnPercent > 100 || flags.Changed("churn-cycles") && o.load.ChurnPercent == 0:
		return errors.New("--churn takes a percentage from 1 to 100")
	case math.IsNaN(o.load.Rate) || flags.Changed("rate") && o.load.Rate < 0.001:
		return errors.New("--rate takes a number of copies a second, of 0.001 or more")
	case o.Patience <= 0 || o.Grace <= 0:
		return errors.New("--patience and --grace take durations above zero, such as 30s")
	case load != "" && len(o.files) == 0:
		return fmt.Errorf("--%s is about your own manifests: name them with -f", load)
	case external && own != "":
		return fmt.Errorf("--%s is about its own cluster: leave it out with --kubeconfig", own)
	case !external && given("pids", "launch", "context") != "":
		return errors.New("--pids, --launch and --context are about another cluster: name it with --kubeconfig")
	case given("cpuprofile", "memprofile") != "" && results*o.repeat > 1:
		return errors.New("a profile is of one workload: name just one, with one set-up and no repeats")
	case o.awaitClient && o.writeKubeconfig == "":
		return errors.New("--await-client needs a kubeconfig for that client: give --write-kubeconfig")
	case flags.Changed("threshold") && o.baseline == "":
		return errors.New("--threshold needs results to compare with: give --baseline")
	}
	o.Grace = min(o.Grace, o.Patience/2)
	for _, text := range o.waits {
		wait, err := bench.ParseWait(text)
		if err != nil {
			return err
		}
		o.load.Waits = append(o.load.Waits, wait)
	}
	return o.checkOutputs()
}

// checkOutputs checks the paths now, because a run can take minutes.
func (o *benchOptions) checkOutputs() error {
	for _, output := range []struct {
		path string
		kind outputKind
	}{{o.html, reportOutput}, {o.cpuProfile, profileOutput}, {o.memProfile, profileOutput}, {o.writeKubeconfig, benchKubeconfigOutput}} {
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
