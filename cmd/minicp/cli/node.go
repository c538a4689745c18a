package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/minicp-dev/minicp/internal/nodepool"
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
  minicp node add --like general-3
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
				node, err := client.CoreV1().Nodes().Get(sub.Context(), strings.TrimPrefix(name, "node/"), metav1.GetOptions{})
				if err != nil {
					return err
				}
				if !isMinicp && !kubeletsim.InStandaloneFleet(node) {
					return cluster.notMinicp(fmt.Sprintf("node %s is not one of minicp kubelet's", node.Name))
				}
				nodes = append(nodes, node)
			}
			for _, node := range nodes {
				if err := act(sub.Context(), client.CoreV1().Nodes(), node); err != nil {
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
	var (
		flags poolFlags
		like  string
	)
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
		if like != "" {
			return addNodesLike(command, client, like, names, pool)
		}
		if len(names) == 0 {
			names, err = kubeletsim.Add(command.Context(), client.CoreV1().Nodes(), pool)
			for _, name := range names {
				printNode(command, name, "added")
			}
			return err
		}
		for i, name := range names {
			node := pool.Node(i)
			node.Name, node.Labels[corev1.LabelHostname] = name, name
			if _, err := client.CoreV1().Nodes().Create(command.Context(), node, metav1.CreateOptions{}); err != nil {
				return err
			}
			printNode(command, name, "added")
		}
		return nil
	}
	command.Flags().StringVar(&flags.Name, "pool", "node", "the start of the nodes' names")
	command.Flags().IntVar(&flags.Count, "count", 1, "how many nodes to add")
	command.Flags().StringArrayVar(&flags.devices, "device", nil, deviceUsage)
	command.Flags().StringVar(&like, "like", "", "copy this node's labels, taints, resources and devices; the other flags change the copy")
	flags.addTo(command.Flags())
	return command
}

func addNodesLike(command *cobra.Command, client kubernetes.Interface, like string, names []string, pool kubeletsim.NodePool) error {
	all, err := client.CoreV1().Nodes().List(command.Context(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	var model *corev1.Node
	taken := sets.New[string]()
	for i, node := range all.Items {
		if taken.Insert(node.Name); node.Name == strings.TrimPrefix(like, "node/") {
			model = &all.Items[i]
		}
	}
	if model == nil {
		return fmt.Errorf("--like: the cluster has no node %q", like)
	}
	if !command.Flags().Changed("pool") {
		pool.Name = nodepool.Of(model)
	}
	for len(names) < pool.Count {
		names = append(names, nodepool.FreeName(pool.Name, taken.Has))
		taken.Insert(names[len(names)-1])
	}
	for i, name := range names {
		err := nodepool.AddLike(command.Context(), client, model, name, func(node *corev1.Node) {
			zone := ""
			if len(pool.Zones) > 0 {
				zone = pool.Zones[i%len(pool.Zones)]
			}
			nodepool.Adjust(node, zone, pool.Capacity)
			maps.Copy(node.Labels, pool.Labels)
			node.Annotations = labels.Merge(node.Annotations, pool.Node(i).Annotations)
			node.Spec.Taints = append(node.Spec.Taints, pool.Taints...)
		})
		if err != nil {
			return err
		}
		printNode(command, name, "added")
	}
	return nil
}
