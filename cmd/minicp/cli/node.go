package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/minicp-dev/minicp/internal/term"
	"github.com/minicp-dev/minicp/kubeletsim"
)

func newNodeCommand() *cobra.Command {
	var cluster nodeTarget
	command := &cobra.Command{
		Use:   "node",
		Short: "Add and remove nodes, and stop, start and restart their kubelets",
		Example: `  minicp node add --count 2 --pool gpu --capacity nvidia.com/gpu=8 --taint gpu=true:NoSchedule
  minicp node add --pool a100 --device gpu.example.com=8,model=a100,capacity.memory=80Gi
  minicp node stop node-0
  minicp node restart node-1 --forget-probes`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	cluster.addTo(command)

	type action func(ctx context.Context, nodes typedcorev1.NodeInterface, node *corev1.Node) error
	each := func(verb, done, short string, act action) *cobra.Command {
		sub := &cobra.Command{Use: verb + " NODE...", Short: short, Args: cobra.MinimumNArgs(1), RunE: func(sub *cobra.Command, names []string) error {
			client, isMinicp, err := cluster.connect()
			if err != nil {
				return err
			}
			// All are checked before any is touched.
			var nodes []*corev1.Node
			for _, name := range names {
				node, err := client.Get(sub.Context(), strings.TrimPrefix(name, "node/"), metav1.GetOptions{})
				if err != nil {
					return err
				}
				if !isMinicp && !kubeletsim.InStandaloneFleet(node) {
					return cluster.notMinicp(fmt.Sprintf("node %s is not one of minicp kubelet's", node.Name))
				}
				nodes = append(nodes, node)
			}
			for _, node := range nodes {
				if err := act(sub.Context(), client, node); err != nil {
					return err
				}
				printNode(sub, node.Name, done)
			}
			return nil
		}}
		command.AddCommand(sub)
		return sub
	}
	sending := func(instruction kubeletsim.Command) action {
		return func(ctx context.Context, nodes typedcorev1.NodeInterface, node *corev1.Node) error {
			return kubeletsim.SendCommand(ctx, nodes, node.Name, instruction)
		}
	}
	each("remove", "removed", "Delete nodes, as if their machines had gone", func(ctx context.Context, nodes typedcorev1.NodeInterface, node *corev1.Node) error {
		return nodes.Delete(ctx, node.Name, *metav1.NewPreconditionDeleteOptions(string(node.UID)))
	})
	each("stop", "stopped", "Stop kubelets, so that their nodes turn NotReady", sending(kubeletsim.Stop))
	each("start", "started", "Start stopped kubelets", sending(kubeletsim.Start))
	var forget bool
	each("restart", "restarted", "Restart kubelets; their containers go on running", func(ctx context.Context, nodes typedcorev1.NodeInterface, node *corev1.Node) error {
		if forget {
			return kubeletsim.SendCommand(ctx, nodes, node.Name, kubeletsim.RestartForgettingProbes)
		}
		return kubeletsim.SendCommand(ctx, nodes, node.Name, kubeletsim.Restart)
	}).Flags().BoolVar(&forget, "forget-probes", false, "lose the probe results as older kubelets did, so that pods' readiness flips for a moment")
	command.AddCommand(newNodeAddCommand(&cluster))
	return command
}

func printNode(command *cobra.Command, name, done string) {
	_, _ = fmt.Fprintf(command.OutOrStdout(), "node/%s %s\n", term.Escape(name), done)
}

func newNodeAddCommand(cluster *nodeTarget) *cobra.Command {
	var flags poolFlags
	command := &cobra.Command{Use: "add [NODE...]", Short: "Add nodes, by name or under the first free names of a pool"}
	command.RunE = func(_ *cobra.Command, names []string) error {
		if len(names) > 0 && (command.Flags().Changed("count") || command.Flags().Changed("pool")) {
			return errors.New("give either the nodes' names, or --count and --pool")
		}
		pool, err := flags.pool()
		if err != nil {
			return err
		}
		client, isMinicp, err := cluster.connect()
		if err != nil {
			return err
		}
		if !isMinicp {
			return cluster.notMinicp("only minicp kubelet can add nodes to it")
		}
		if len(names) == 0 {
			names, err = kubeletsim.Add(command.Context(), client, pool)
			for _, name := range names {
				printNode(command, name, "added")
			}
			return err
		}
		for i, name := range names {
			node := pool.Node(i)
			node.Name, node.Labels[corev1.LabelHostname] = name, name
			if _, err := client.Create(command.Context(), node, metav1.CreateOptions{}); err != nil {
				return err
			}
			printNode(command, name, "added")
		}
		return nil
	}
	command.Flags().StringVar(&flags.Name, "pool", "node", "the start of the nodes' names")
	command.Flags().IntVar(&flags.Count, "count", 1, "how many nodes to add")
	command.Flags().StringArrayVar(&flags.devices, "device", nil, deviceUsage)
	flags.addTo(command.Flags())
	return command
}
