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

	"github.com/minicp-dev/minicp/controlplane"
)

func envtestPrograms() []string { return []string{"etcd", "kube-apiserver"} }

// calledAs returns the name that the program was invoked by. envtest invokes it as etcd or kube-apiserver.
func calledAs() string { return strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe") }

func runForEnvtest(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		awaitParent(ctx)
	}()
	return controlplane.EnvtestProgram{
		Name: calledAs(), Args: os.Args[1:], Output: os.Stderr, Log: klog.Background(),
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
	var dir string
	command := &cobra.Command{
		Use:   "envtest-assets",
		Short: "Print a directory to use as KUBEBUILDER_ASSETS",
		Long: `Prints a directory in which etcd and kube-apiserver are minicp, so that envtest suites
run on it unchanged. No controllers or nodes run, unless MINICP_CONTROLLERS (such
as '*') or MINICP_NODES (such as 3) ask for them.`,
		Example: `  KUBEBUILDER_ASSETS=$(minicp envtest-assets) go test ./...`,
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			dir, err := linkAssets(dir)
			if err == nil {
				_, err = fmt.Fprintln(command.OutOrStdout(), dir)
			}
			return err
		},
	}
	command.Flags().StringVar(&dir, "dir", "", "the directory (default: one in your cache directory)")
	return command
}

func linkAssets(dir string) (string, error) {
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
		// Use one directory per minicp binary, so that two checkouts do not test with each other's.
		dir = filepath.Join(cache, "minicp", fmt.Sprintf("envtest-%.6x", sha256.Sum256([]byte(self))))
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
	return dir, nil
}
