package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/configfile"
	"github.com/minicp-dev/minicp/internal/datadir"
	"github.com/minicp-dev/minicp/internal/term"
)

const (
	stateRunning   = "running"
	stateStarting  = "starting"
	stateUnhealthy = "unhealthy"
	stateStopped   = "stopped"
	stateUnusable  = "unusable"

	// exitNotRunning is the exit code that init scripts use for a stopped service.
	exitNotRunning = 3

	// A cluster that has not answered by then is unhealthy. Its own checks take up to 1.3 s.
	readyzTimeout = 1800 * time.Millisecond
)

type clusterStatus struct {
	Name    string `json:"name,omitempty"`
	State   string `json:"state"`
	PID     int    `json:"pid,omitempty"`
	Server  string `json:"server,omitempty"`
	Context string `json:"context,omitempty"`
	Mode    string `json:"mode,omitempty"` // strict or lenient
	DataDir string `json:"dataDir"`
	Problem string `json:"problem,omitempty"`
}

func statusOf(dir string) clusterStatus {
	_, unusable := datadir.Exists(dir)
	pid, held, unknown := datadir.Holder(dir)
	last, damaged := readRecord(dir)
	status := clusterStatus{State: stateStopped, PID: pid, Server: last.Server, Context: last.Context, DataDir: dir}
	if setup, err := configfile.Load(dir); err == nil {
		status.Mode = "strict"
		if file, _ := setup.File(); file.Lenient {
			status.Mode = "lenient"
		}
	}
	switch err := cmp.Or(unusable, unknown, damaged); {
	case err != nil:
		status.State, status.Problem = stateUnusable, err.Error()
	case held && pid != 0 && pid == last.PID:
		status.State = stateRunning
	case held:
		status.State = stateStarting
	}
	return status
}

// checkHealth asks a running cluster for its /readyz.
func (s *clusterStatus) checkHealth(ctx context.Context) {
	if s.State != stateRunning {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, readyzTimeout)
	defer cancel()
	var report []byte
	client, _, err := (&clusterFlags{kubeconfig: filepath.Join(s.DataDir, kubeconfigFile)}).connect()
	if err == nil {
		report, err = client.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).DoRaw(ctx)
	}
	if err == nil {
		return
	}
	var failures []string
	for line := range strings.Lines(string(report)) {
		if failure, failed := strings.CutPrefix(strings.TrimSpace(line), "[-]"); failed {
			failures = append(failures, failure)
		}
	}
	s.State, s.Problem = stateUnhealthy, cmp.Or(strings.Join(failures, "; "), "its API server does not answer: "+err.Error())
}

func newStatusCommand() *cobra.Command {
	var (
		picked localCluster
		output string
	)
	command := &cobra.Command{
		Use:   "status",
		Short: "List your clusters, and whether they run",
		Long: `Lists all named clusters. With --name or --data-dir it shows that one,
and exits with 3 if it is not running. A cluster that fails its health checks
is shown as unhealthy, with the cause, and the command then exits with 3 too.`,
		Example: "  minicp status\n  minicp status --name dev -o json",
		Args:    noNames,
	}
	picked.addTo(command)
	command.Flags().StringVarP(&output, "output", "o", "text", "text or json")
	command.RunE = func(*cobra.Command, []string) error {
		if err := checkOutput(output); err != nil {
			return err
		}
		one, clusters := command.Flags().Changed("name") || picked.dataDir != "", []localCluster{picked}
		if one {
			if _, err := picked.existing(); err != nil {
				return err
			}
		} else {
			names, err := clusterNames()
			if err != nil {
				return err
			}
			clusters = nil
			for _, name := range names {
				clusters = append(clusters, localCluster{name: name})
			}
		}
		all := []clusterStatus{}
		for _, cluster := range clusters {
			dir, err := cluster.dir()
			if err != nil {
				return err
			}
			status := statusOf(dir)
			if cluster.dataDir == "" {
				status.Name = cluster.name
			}
			all = append(all, status)
		}
		var checks sync.WaitGroup
		for i := range all {
			checks.Go(func() { all[i].checkHealth(command.Context()) })
		}
		checks.Wait()
		if err := printStatus(command.OutOrStdout(), all, output); err != nil {
			return err
		}
		for i, status := range all {
			if status.State == stateUnhealthy {
				return exitError{fmt.Errorf("%s is %s: %s", clusters[i], status.State, status.Problem), exitNotRunning}
			} else if one && status.State != stateRunning {
				return exitError{fmt.Errorf("%s is %s", picked, status.State), exitNotRunning}
			}
		}
		return nil
	}
	return command
}

func printStatus(out io.Writer, all []clusterStatus, output string) error {
	if output == "json" {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(all)
	}
	if len(all) == 0 {
		_, err := fmt.Fprintln(out, "No clusters. Start one with: minicp up")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	// Flush reports the errors of these writes.
	_, _ = fmt.Fprintln(table, "NAME\tSTATE\tPID\tSERVER\tCONTEXT\tMODE\tDATA")
	cell := func(text string) string { return term.Escape(cmp.Or(text, "-")) }
	for _, s := range all {
		pid := ""
		if s.PID != 0 {
			pid = strconv.Itoa(s.PID)
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", cell(s.Name), s.State, cell(pid), cell(s.Server), cell(s.Context), cell(s.Mode), cell(cmp.Or(s.Problem, s.DataDir)))
	}
	return table.Flush()
}
