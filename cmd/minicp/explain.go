package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/explaintext"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

type explainOptions struct {
	cluster      clusterFlags
	file, output string
}

func newExplainCommand() *cobra.Command {
	var o explainOptions
	command := &cobra.Command{
		Use:   "explain (KIND/NAME | -f FILE)",
		Short: "Say why a pod is where it is, or why it has no node",
		Long: `Explain runs the scheduler's plugins for one pod on the cluster as it is now. It shows
every filter that rejects each node, what preemption would do, the scores, and the
smallest changes that would let the pod schedule. It changes nothing.`,
		Example: `  minicp explain pod/web-0
  minicp explain pod/web-0 -n shop -o json
  minicp explain -f pod.yaml`,
		Args: cobra.MaximumNArgs(2),
		RunE: o.run,
	}
	o.cluster.addTo(command.Flags())
	command.Flags().StringVarP(&o.file, "filename", "f", "", "say what would become of the pod in this file, or in standard input for -")
	command.Flags().StringVarP(&o.output, "output", "o", "text", "text or json")
	return command
}

func (o *explainOptions) run(command *cobra.Command, args []string) error {
	if o.output != "text" && o.output != "json" {
		return fmt.Errorf("--output %q: choose text or json", o.output)
	}
	if (o.file == "") == (len(args) == 0) {
		return errors.New("give either KIND/NAME, such as pod/web-0, or -f FILE")
	}
	if o.file != "" {
		return o.explainFile(command)
	}
	kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	if name == "" {
		return fmt.Errorf("%q is not KIND/NAME: try pod/%s", kind, kind)
	}
	switch strings.ToLower(kind) {
	case "pod", "pods", "po":
		return o.explainPod(command, func(client kubernetes.Interface, namespace string) (*explain.Pod, error) {
			return explain.For(command.Context(), client, namespace, name)
		})
	default:
		return fmt.Errorf("cannot explain kind %q: only pods can be explained", kind)
	}
}

func (o *explainOptions) explainFile(command *cobra.Command) error {
	var data []byte
	var err error
	if o.file == "-" {
		data, err = io.ReadAll(command.InOrStdin())
	} else {
		data, err = os.ReadFile(o.file)
	}
	if err != nil {
		return err
	}
	pod, err := decodePod(data)
	if err != nil {
		return fmt.Errorf("%s: %w", o.file, err)
	}
	return o.explainPod(command, func(client kubernetes.Interface, namespace string) (*explain.Pod, error) {
		if pod.Namespace == "" {
			pod.Namespace = namespace
		} else if command.Flags().Changed("namespace") && pod.Namespace != namespace {
			return nil, fmt.Errorf("%s: the pod is in namespace %q, but --namespace says %q", o.file, pod.Namespace, namespace)
		}
		return explain.ForNew(command.Context(), client, pod)
	})
}

func (o *explainOptions) explainPod(command *cobra.Command, ask func(client kubernetes.Interface, namespace string) (*explain.Pod, error)) error {
	client, namespace, err := o.cluster.connect()
	if err != nil {
		return err
	}
	account, err := ask(client, namespace)
	if err != nil {
		return err
	}
	if o.output == "json" {
		encoder := json.NewEncoder(command.OutOrStdout())
		encoder.SetIndent("", "  ")
		return encoder.Encode(account)
	}
	_, err = io.WriteString(command.OutOrStdout(), explaintext.Pod(account))
	return err
}

// decodePod takes YAML or JSON that holds one pod and nothing else.
func decodePod(data []byte) (pod *corev1.Pod, err error) {
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		var kind *metav1.TypeMeta
		switch err := yaml.Unmarshal(document, &kind); {
		case err != nil:
			return nil, fmt.Errorf("not a manifest: %w", err)
		case kind == nil:
			continue
		case pod != nil:
			return nil, errors.New("more than one object: give just one pod")
		case kind.APIVersion != "v1" || kind.Kind != "Pod":
			return nil, fmt.Errorf("apiVersion %q and kind %q: give a v1 Pod", kind.APIVersion, kind.Kind)
		}
		if err := yaml.UnmarshalStrict(document, &pod); err != nil {
			return nil, err
		}
	}
	if pod == nil {
		return nil, errors.New("no object: give one pod")
	}
	return pod, nil
}
