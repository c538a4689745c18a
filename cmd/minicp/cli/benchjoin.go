package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/internal/datadir"
)

// benchKubeconfigOutput starts with a comment, so that the user's own kubeconfig is never taken for one and replaced.
var benchKubeconfigOutput = outputKind{"kubeconfig of minicp bench", "# Written by minicp bench, which removes it when its cluster stops.\n"}

// joiner lets the user's controller or scheduler join the benchmark's own cluster.
type joiner struct {
	cluster             *controlplane.Cluster
	kubeconfig, program string
	// fail ends the run.
	fail        context.CancelCauseFunc
	stopProgram func()
}

func (j *joiner) writeKubeconfig() error {
	text, err := clientcmd.Write(*j.cluster.Kubeconfig("minicp-bench"))
	if err != nil {
		return err
	}
	return datadir.Replace(followLinks(j.kubeconfig), append([]byte(benchKubeconfigOutput.prefix), text...))
}

// join writes the kubeconfig and starts any program. Its output goes to a file, of which a failure shows the end.
func (j *joiner) join() (err error) {
	dir := filepath.Dir(j.cluster.LogFile())
	if j.kubeconfig == "" {
		j.kubeconfig = filepath.Join(dir, kubeconfigFile)
	}
	if j.kubeconfig, err = filepath.Abs(j.kubeconfig); err != nil {
		return err
	}
	if err := j.writeKubeconfig(); err != nil || j.program == "" {
		return err
	}
	output, err := os.Create(filepath.Join(dir, "program.log"))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	program := shellCommand(ctx, j.program)
	program.Env, program.Stdout, program.Stderr = append(os.Environ(), "KUBECONFIG="+j.kubeconfig), output, output
	if err := errors.Join(program.Start(), output.Close()); err != nil {
		cancel()
		return fmt.Errorf("--run: %w", err)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		// The exit status is in ProcessState.
		_ = program.Wait()
		if ctx.Err() == nil {
			said, _ := os.ReadFile(output.Name())
			j.fail(fmt.Errorf("the program of --run has ended with %s: %s", program.ProcessState, said[max(len(said)-1000, 0):]))
		}
	}()
	j.stopProgram = func() {
		cancel()
		<-ended
	}
	return nil
}

func (j *joiner) leave() error {
	if j.stopProgram != nil {
		j.stopProgram()
	}
	if err := os.Remove(j.kubeconfig); j.kubeconfig != "" && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}
