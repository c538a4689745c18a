package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/configfile"
	"github.com/minicp-dev/minicp/internal/datadir"
	"github.com/minicp-dev/minicp/internal/term"
)

// localCluster is the flags that pick one of this machine's clusters.
type localCluster struct{ name, dataDir string }

func (l *localCluster) addTo(command *cobra.Command) {
	command.Flags().StringVar(&l.name, "name", configfile.DefaultName, "the cluster's name; its data is kept in your state directory")
	command.Flags().StringVar(&l.dataDir, "data-dir", "", "the directory that keeps the cluster's data instead")
	// These fail only for a flag that does not exist.
	_ = command.MarkFlagDirname("data-dir")
	_ = command.RegisterFlagCompletionFunc("name", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		names, _ := clusterNames()
		return names, cobra.ShellCompDirectiveNoFileComp
	})
}

func (l localCluster) checkName() error {
	if validation.IsDNS1123Label(l.name) != nil {
		return fmt.Errorf("--name %q: use lower-case letters, digits and dashes", l.name)
	}
	return nil
}

func (l localCluster) dir() (string, error) {
	if err := l.checkName(); err != nil {
		return "", err
	}
	if l.dataDir != "" {
		return filepath.Abs(l.dataDir)
	}
	state, err := stateDir()
	return filepath.Join(state, l.name), err
}

// existing is like dir, but fails if the cluster does not exist.
func (l localCluster) existing() (string, error) {
	dir, err := l.dir()
	if err != nil {
		return "", err
	}
	if exists, err := datadir.Exists(dir); err != nil || exists {
		return dir, err
	}
	return "", noClusterError{l}
}

type noClusterError struct{ cluster localCluster }

func (e noClusterError) Error() string {
	return fmt.Sprintf("there is no %s: see minicp status, or create it with minicp up%s", e.cluster, e.cluster.flags())
}

func (l localCluster) String() string {
	if l.dataDir != "" {
		return "cluster in " + l.dataDir
	}
	return "cluster " + l.name
}

// flags returns the command-line flags that select this cluster.
func (l localCluster) flags() string {
	switch {
	case l.dataDir != "":
		return " --data-dir " + term.CommandLine(l.dataDir)
	case l.name != configfile.DefaultName:
		return " --name " + l.name
	}
	return ""
}

// stateDir returns the directory that holds the named clusters.
func stateDir() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "minicp"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w: give --data-dir or --ephemeral", err)
	}
	return filepath.Join(home, ".local", "state", "minicp"), nil
}

func clusterNames() (names []string, err error) {
	state, err := stateDir()
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(state)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.Type().IsRegular() || (localCluster{name: entry.Name()}).checkName() != nil {
			continue
		}
		// List unusable clusters too, so that status can say what is wrong.
		if exists, err := datadir.Exists(filepath.Join(state, entry.Name())); exists || err != nil {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// newLocalCommand adds the flags and RunE of a command that acts on an existing local cluster.
func newLocalCommand(command *cobra.Command, run func(command *cobra.Command, cluster localCluster, dir string) error) *cobra.Command {
	var cluster localCluster
	cluster.addTo(command)
	if command.Args == nil {
		command.Args = noNames
	}
	command.RunE = func(command *cobra.Command, _ []string) error {
		dir, err := cluster.existing()
		if err != nil {
			return err
		}
		return run(command, cluster, dir)
	}
	return command
}

func noNames(command *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no arguments: to pick a cluster, write --name %s", command.Name(), term.CommandLine(args[0]))
	}
	return nil
}
