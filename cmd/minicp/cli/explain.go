package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/explaintext"
	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/strictjson"
	"github.com/minicp-dev/minicp/internal/term"
	"github.com/minicp-dev/minicp/internal/yamlfile"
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
		Short: "Say why an object is not ready, or why a pod is where it is",
		Long: `Explain follows an object that is not ready, or is stuck Terminating, to the root cause.

For a pod it also runs the scheduler's plugins on the cluster as it is now. It shows
every filter that rejects each node, what preemption would do, the scores, and the
smallest changes that would let the pod schedule. It changes nothing.`,
		Example: `  minicp explain deployment/web
  minicp explain pod/web-0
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
	client, ref, err := o.cluster.subject(args)
	if err != nil {
		return err
	}
	defer client.Close()
	d, err := client.Diagnose(command.Context(), ref)
	if err != nil {
		return err
	}
	subject, exists := d.Findings[0].Object, d.Findings[0].Cause != readiness.NotFound
	var explanation *explain.Pod
	if subject.Kind == "Pod" {
		typed, _, err := o.cluster.connect()
		if err != nil {
			return err
		}
		if explanation, err = explain.For(command.Context(), typed, ref.Namespace, ref.Name); err != nil && exists {
			command.PrintErrln("minicp: warning: cannot explain its scheduling:", term.Line(err.Error()))
		}
	}
	switch {
	case exists:
		return o.print(command, d, explanation)
	case explanation != nil:
		// The scheduler remembers the pods that it preempted.
		return o.print(command, readiness.Diagnosis{}, explanation)
	case subject.Namespace != "":
		return fmt.Errorf("%s not found in namespace %s", subject, subject.Namespace)
	}
	return fmt.Errorf("%s not found", subject)
}

// print writes a diagnosis, the scheduler's explanation of a pod, or both.
func (o *explainOptions) print(command *cobra.Command, d readiness.Diagnosis, explanation *explain.Pod) error {
	out := command.OutOrStdout()
	if o.output == "json" {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		if explanation == nil {
			return encoder.Encode(d)
		}
		return encoder.Encode(struct {
			*explain.Pod
			Readiness readiness.Diagnosis `json:"readiness,omitzero"`
		}{explanation, d})
	}
	var text strings.Builder
	if explanation != nil {
		text.WriteString(explaintext.Pod(explanation))
		// The diagnosis adds nothing for a pod that is Ready or merely unschedulable.
		if len(d.Findings) == 0 || d.State == readiness.Ready || d.Root().Cause == readiness.Unschedulable {
			_, err := io.WriteString(out, text.String())
			return err
		}
		text.WriteString("\n")
	}
	if _, err := fmt.Fprintf(out, "%s%s\n", &text, d.State); err != nil {
		return err
	}
	if err := printFindings(out, d); err != nil {
		return err
	}
	if root := d.Root(); explanation == nil && root.Cause == readiness.Unschedulable {
		_, err := fmt.Fprintf(out, "\nFor each node's reasons: minicp explain %s -n %s\n", term.Line(root.Object.String()), term.Line(root.Object.Namespace))
		return err
	}
	return nil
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
	client, namespace, err := o.cluster.connect()
	if err != nil {
		return err
	}
	if pod.Namespace == "" {
		pod.Namespace = namespace
	} else if command.Flags().Changed("namespace") && pod.Namespace != namespace {
		return fmt.Errorf("%s: the pod is in namespace %q, but --namespace says %q", o.file, pod.Namespace, namespace)
	}
	explanation, err := explain.ForNew(command.Context(), client, pod)
	if err != nil {
		return err
	}
	return o.print(command, readiness.Diagnosis{}, explanation)
}

// decodePod takes YAML or JSON that holds one pod and nothing else.
func decodePod(data []byte) (*corev1.Pod, error) {
	documents, err := new(yamlfile.Reader).Documents(data)
	switch {
	case err != nil:
		return nil, fmt.Errorf("not a manifest: %w", err)
	case len(documents) == 0:
		return nil, errors.New("no object: give one pod")
	case len(documents) > 1:
		return nil, errors.New("more than one object: give just one pod")
	}
	var kind metav1.TypeMeta
	if err := json.Unmarshal(documents[0].JSON, &kind); err != nil {
		return nil, fmt.Errorf("not a manifest: %w", err)
	}
	if kind.APIVersion != "v1" || kind.Kind != "Pod" {
		return nil, fmt.Errorf("apiVersion %q and kind %q: give a v1 Pod", kind.APIVersion, kind.Kind)
	}
	pod := &corev1.Pod{}
	return pod, strictjson.Decode(documents[0].JSON, pod)
}
