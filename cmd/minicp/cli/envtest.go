package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/configfile"
	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/internal/datadir"
	"github.com/minicp-dev/minicp/internal/term"
)

func envtestPrograms() []string { return []string{"etcd", "kube-apiserver"} }

// calledAs returns the name that the program was invoked by. envtest invokes it as etcd or kube-apiserver.
func calledAs() string { return strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe") }

// flagsSuffix ends the name of a file beside a program's link, with flags that it always gets.
const flagsSuffix = ".flags"

func runForEnvtest(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		awaitParent(ctx)
	}()
	// The suite's own flags come later, and win.
	saved, err := os.ReadFile(filepath.Join(filepath.Dir(os.Args[0]), calledAs()+flagsSuffix))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return controlplane.EnvtestProgram{
		Name: calledAs(), Args: append(strings.Fields(string(saved)), os.Args[1:]...), Output: os.Stderr, Log: klog.Background(),
		Controllers: os.Getenv("MINICP_CONTROLLERS"), Nodes: os.Getenv("MINICP_NODES"),
	}.Run(ctx)
}

// awaitParent returns when the test process has died, so that a killed test leaves nothing running.
func awaitParent(ctx context.Context) {
	parent := os.Getppid()
	if process, err := os.FindProcess(parent); err == nil && runtime.GOOS == "windows" {
		_, _ = process.Wait()
		return
	}
	// On Unix a process cannot wait for its parent, so poll until it has been reparented.
	ticker := time.NewTicker(200 * time.Millisecond)
	defer ticker.Stop()
	for os.Getppid() == parent {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func newEnvtestAssetsCommand() *cobra.Command {
	var (
		dir    string
		chosen configfile.File
	)
	command := &cobra.Command{
		Use:   "envtest-assets",
		Short: "Print a directory to use as KUBEBUILDER_ASSETS",
		Long: `Prints a directory in which etcd and kube-apiserver are minicp, so that envtest suites
run on it unchanged. No controllers or nodes run, unless MINICP_CONTROLLERS (such
as '*') or MINICP_NODES (such as 3) ask for them.`,
		Example: `  KUBEBUILDER_ASSETS=$(minicp envtest-assets) go test ./...
  KUBEBUILDER_ASSETS=$(minicp envtest-assets --kubernetes-version 1.35) go test ./...`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			flags, err := apiServerFlags(command, chosen)
			if err != nil {
				return err
			}
			dir, err := linkAssets(dir, flags)
			if err == nil {
				_, err = fmt.Fprintln(command.OutOrStdout(), dir)
			}
			return err
		},
	}
	command.Flags().StringVar(&dir, "dir", "", "the directory (default: one in your cache directory)")
	addVersionFlags(command.Flags(), &chosen, "")
	return command
}

// apiServerFlags checks what was chosen, and returns it as kube-apiserver's flags, one to a line.
func apiServerFlags(command *cobra.Command, chosen configfile.File) (flags string, _ error) {
	version, warnings, err := controlplane.Config{
		KubernetesVersion: string(chosen.KubernetesVersion), FeatureGates: chosen.FeatureGates, RuntimeConfig: chosen.RuntimeConfig,
	}.CheckKubernetes()
	for _, warning := range warnings {
		command.PrintErrln("minicp: warning:", term.Line(warning))
	}
	if chosen.KubernetesVersion != "" {
		flags += "--emulated-version=" + version + "\n"
	}
	if len(chosen.FeatureGates) > 0 {
		flags += "--feature-gates=" + chosen.FeatureGates.String() + "\n"
	}
	if len(chosen.RuntimeConfig) > 0 {
		flags += "--runtime-config=" + chosen.RuntimeConfig.String() + "\n"
	}
	return flags, err
}

func linkAssets(dir, flags string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	built, err := os.Stat(self)
	if err != nil {
		return "", err
	}
	if dir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w: name a directory with --dir", err)
		}
		// Use one directory per minicp binary and choice of flags, so that two checkouts or the jobs of a matrix do not share one.
		dir = filepath.Join(cache, "minicp", fmt.Sprintf("envtest-%.6x", sha256.Sum256([]byte(self+flags))))
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	if kubectl, err := exec.LookPath("kubectl"); err == nil {
		// Ignore the error: few suites need kubectl, and an existing link is fine.
		_ = os.Symlink(kubectl, filepath.Join(dir, filepath.Base(kubectl)))
	}
	for _, name := range envtestPrograms() {
		if runtime.GOOS == "windows" {
			name += ".exe"
		}
		path := filepath.Join(dir, name)
		err := os.Symlink(self, path)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			// Windows lets few users make symbolic links.
			err = os.Link(self, path)
		}
		if there, _ := os.Stat(path); there == nil || !os.SameFile(there, built) {
			return "", fmt.Errorf("cannot link %s to minicp (%w): remove it, or name another directory with --dir", path, err)
		}
	}
	path := filepath.Join(dir, "kube-apiserver"+flagsSuffix)
	if flags == "" {
		return dir, os.RemoveAll(path)
	}
	// Replace it atomically, since a suite may be starting from this directory.
	if err := datadir.Replace(path, []byte(flags)); err != nil {
		return "", err
	}
	return dir, os.Chmod(path, 0o644)
}
