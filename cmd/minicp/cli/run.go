package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/hostprocess"
	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
)

func newRunCommand() *cobra.Command {
	var container string
	command := newControlCommand(&cobra.Command{
		Use:   "run KIND/NAME [-c CONTAINER] -- COMMAND [ARG...]",
		Short: "Run a program of this machine as a pod's container",
		Long: `Run starts a container again, with your command in its place. The command gets the container's
environment, its volumes in a private folder ($MINICP_ROOT), and a kubeconfig with its service
account ($KUBECONFIG). The pod's ports lead to the same ports of localhost, and the output is
also the pod's log. Signals and the exit code pass through.`,
		Example: `  minicp run deployment/operator -- go run ./cmd
  minicp run pod/db-0 -c agent -- python agent.py`,
		Args: func(command *cobra.Command, args []string) error {
			if command.ArgsLenAtDash() != 1 || len(args) < 2 {
				return errors.New("give a workload, then -- and a command, as in: minicp run deployment/operator -- go run ./cmd")
			}
			return nil
		},
		Annotations: map[string]string{passesSignalsOn: "true"},
	}, func(command *cobra.Command, cluster *clusterFlags, _ rest.Interface, args []string) error {
		config, namespace, err := cluster.config()
		if err != nil {
			return err
		}
		pod, name, err := containerToRun(command.Context(), config, namespace, args[0], container)
		if err != nil {
			return err
		}
		signals := make(chan os.Signal, len(hostprocess.Signals))
		signal.Notify(signals, hostprocess.Signals...)
		code, err := hostprocess.Run(command.Context(), hostprocess.Options{
			Config: config, Pod: kube.KeyOf(pod), Container: name, Command: args[1:],
			Stdin: command.InOrStdin(), Stdout: command.OutOrStdout(), Stderr: command.ErrOrStderr(), Signals: signals,
		})
		if err == nil && code != 0 {
			return exitError{fmt.Errorf("%s exited with code %d", args[1], code), code}
		}
		return err
	})
	command.Flags().StringVarP(&container, "container", "c", "", "the container (default: the pod's default, as for kubectl exec)")
	return command
}

// startPatience is how long run waits for a workload that has just been created to start its container.
const startPatience = 5 * time.Second

// containerToRun picks the newest pod of a workload in which the container has started.
func containerToRun(ctx context.Context, config *rest.Config, namespace, ref, container string) (pod *corev1.Pod, name string, _ error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, "", err
	}
	options, err := podsOf(ctx, client, namespace, ref)
	if err != nil {
		return nil, "", err
	}
	err = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, startPatience, true, func(context.Context) (bool, error) {
		list, err := client.CoreV1().Pods(namespace).List(ctx, options)
		if err != nil {
			return false, err
		}
		pods := slices.DeleteFunc(list.Items, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil || podstate.Finished(&p) })
		slices.SortStableFunc(pods, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
		for i := range pods {
			pod, name = &pods[i], cmp.Or(container, pods[i].Annotations["kubectl.kubernetes.io/default-container"], pods[i].Spec.Containers[0].Name)
			var names []string
			for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
				names = append(names, c.Name)
			}
			if !slices.Contains(names, name) {
				return false, fmt.Errorf("pod %s has no container %q: choose one of %s", pod.Name, name, strings.Join(names, ", "))
			} else if slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(s corev1.ContainerStatus) bool {
				return s.Name == name && s.ContainerID != ""
			}) {
				return true, nil
			}
		}
		return false, nil
	})
	if wait.Interrupted(err) && pod == nil {
		err = fmt.Errorf("%s has no pod that can run: it has none, or they have ended", ref)
	} else if wait.Interrupted(err) {
		err = fmt.Errorf("container %s of pod %s has not started: minicp explain pod/%[2]s -n %s says why", name, pod.Name, namespace)
	}
	if err == nil && imported.Frozen(pod) {
		// Its kubelet would not start the container again.
		thaw := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, imported.FrozenAnnotation)
		_, err = client.CoreV1().Pods(namespace).Patch(ctx, pod.Name, types.MergePatchType, thaw, metav1.PatchOptions{})
	}
	return pod, name, err
}

// podsOf returns the options that list the pods of KIND/NAME.
func podsOf(ctx context.Context, client kubernetes.Interface, namespace, ref string) (options metav1.ListOptions, err error) {
	var (
		apps     = client.AppsV1()
		get      metav1.GetOptions
		selector *metav1.LabelSelector
	)
	kind, name, _ := strings.Cut(ref, "/")
	kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
	switch kind {
	case "pod", "pods", "po":
		_, err = client.CoreV1().Pods(namespace).Get(ctx, name, get)
		return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}, err
	case "deployment", "deployments", "deploy":
		found, failed := apps.Deployments(namespace).Get(ctx, name, get)
		selector, err = found.Spec.Selector, failed
	case "statefulset", "statefulsets", "sts":
		found, failed := apps.StatefulSets(namespace).Get(ctx, name, get)
		selector, err = found.Spec.Selector, failed
	case "daemonset", "daemonsets", "ds":
		found, failed := apps.DaemonSets(namespace).Get(ctx, name, get)
		selector, err = found.Spec.Selector, failed
	case "replicaset", "replicasets", "rs":
		found, failed := apps.ReplicaSets(namespace).Get(ctx, name, get)
		selector, err = found.Spec.Selector, failed
	case "job", "jobs":
		found, failed := client.BatchV1().Jobs(namespace).Get(ctx, name, get)
		selector, err = found.Spec.Selector, failed
	default:
		return options, fmt.Errorf("%q: write KIND/NAME, with one of pod, deployment, statefulset, daemonset, replicaset and job", ref)
	}
	return metav1.ListOptions{LabelSelector: kube.Selector(selector).String()}, err
}
