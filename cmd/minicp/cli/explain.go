package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/explaintext"
	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/controlplane/twin"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

type explainOptions struct {
	twinFlags
	files              []string
	all, allNamespaces bool
}

func newExplainCommand() *cobra.Command {
	var o explainOptions
	command := &cobra.Command{
		Use:   "explain (KIND/NAME | -f FILE | -A)",
		Short: "Say why an object is not ready, or a pod is Pending, and what would help",
		Long: `Explain follows an object that is not ready, or is stuck Terminating, to the root cause.

For a Pending pod it gives the cause in a sentence, and then fixes that it has tried on a
twin of the cluster. With -v it also shows every filter that rejects each node, what
preemption would do, and the scores. It works on any cluster or dump, and changes nothing.

With -A or --all, the exit code is 2 if anything is stuck.`,
		Example: `  minicp explain pod/web-0 -n shop
  minicp explain deployment/web -v
  minicp explain -A --from production.yaml
  minicp explain -f deployment.yaml`,
		Args: cobra.MaximumNArgs(2),
		RunE: o.run,
	}
	o.addTo(command.Flags())
	command.Flags().StringArrayVarP(&o.files, "filename", "f", nil, "say what would become of the pod or workload in this file, or in standard input for -")
	command.Flags().BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "show all that is wrong in the cluster")
	command.Flags().BoolVar(&o.all, "all", false, "show all that is wrong in the namespace")
	return command
}

func (o *explainOptions) run(command *cobra.Command, args []string) (err error) {
	var (
		ref     readiness.Ref
		objects []*unstructured.Unstructured
	)
	switch all := o.all || o.allNamespaces; {
	case len(args) > 0 && o.files == nil && !all:
		ref, err = readiness.ParseRef("", strings.Join(args, "/"))
	case len(args) == 0 && o.files != nil && !all:
		objects, err = o.manifests(command, o.files, true)
	case len(args) > 0 || o.files != nil || !all:
		err = errors.New("give either KIND/NAME, such as pod/web-0, or -f FILE, or -A")
	}
	if err != nil {
		return err
	}
	t, namespace, err := o.open(command)
	if err != nil {
		return err
	}
	defer t.Close()
	var e *twin.Explanation
	switch ref.Namespace = namespace; {
	case o.allNamespaces:
		return o.report(command, t, "")
	case o.all:
		return o.report(command, t, namespace)
	case objects != nil:
		e, err = t.ExplainManifest(command.Context(), objects, namespace)
	default:
		e, err = t.Explain(command.Context(), ref)
	}
	if err != nil {
		return err
	}
	return o.print(command, asJSON(e), explaintext.Explanation(e, o.verbose))
}

// asJSON puts at the top level the scheduler's explanation of a pod, and the diagnosis of anything else.
func asJSON(e *twin.Explanation) any {
	type answer struct {
		Answer   string           `json:"answer"`
		Cause    twin.Cause       `json:"cause,omitempty"`
		Fixes    []twin.Fix       `json:"fixes,omitempty"`
		Workload readiness.Ref    `json:"workload,omitzero"`
		Nodes    []twin.NodeCause `json:"nodeCauses,omitempty"`
		Notes    []string         `json:"notes,omitempty"`
	}
	first := answer{e.Answer, e.Cause, e.Fixes, e.Workload, e.Nodes, e.Notes}
	if e.Object.Kind == "Pod" && e.Scheduling != nil {
		return struct {
			answer
			*explain.Pod
			Readiness readiness.Diagnosis `json:"readiness,omitzero"`
		}{first, e.Scheduling, e.Readiness}
	}
	return struct {
		answer
		readiness.Diagnosis
		Scheduling *explain.Pod `json:"scheduling,omitempty"`
	}{first, e.Readiness, e.Scheduling}
}

func (o *explainOptions) report(command *cobra.Command, t *twin.Twin, namespace string) error {
	fixes := 1
	if o.verbose || o.output == "json" {
		fixes = twin.MaxFixes
	}
	report, err := t.Problems(command.Context(), namespace, fixes)
	if err != nil {
		return err
	}
	if err := o.print(command, report, explaintext.Report(report, o.verbose)); err != nil || !report.Stuck {
		return err
	}
	return exitError{errors.New("something is stuck"), exitBlocked}
}
