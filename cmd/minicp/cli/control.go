package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/controlclient"
)

// controlClient returns a client for the kinds of package control, once it knows that the server has them.
func (f *clusterFlags) controlClient(ctx context.Context) (rest.Interface, error) {
	config, _, err := f.config()
	if err != nil {
		return nil, err
	}
	client, err := controlclient.New(config)
	if err != nil {
		return nil, err
	}
	if err := client.Get().Do(ctx).Error(); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("the server at %s is not minicp, so it has no clock, faults or history to offer", config.Host)
	} else if err != nil {
		return nil, err
	}
	return client, nil
}

// newControlCommand adds the flags that pick a cluster, and a RunE that connects to it.
func newControlCommand(command *cobra.Command, run func(command *cobra.Command, cluster *clusterFlags, client rest.Interface, args []string) error) *cobra.Command {
	var cluster clusterFlags
	cluster.addTo(command.Flags())
	command.RunE = func(command *cobra.Command, args []string) error {
		client, err := cluster.controlClient(command.Context())
		if err != nil {
			return err
		}
		return run(command, &cluster, client, args)
	}
	return command
}

func checkOutput(output string) error {
	if output != "text" && output != "json" {
		return fmt.Errorf("--output %q: choose text or json", output)
	}
	return nil
}
