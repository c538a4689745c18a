package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/term"
)

// selectionFlags pick the objects of a wait, as kubectl's do.
type selectionFlags struct {
	files              []string
	labels             string
	all, allNamespaces bool
}

func (f *selectionFlags) addTo(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "wait for the objects in this manifest or directory, or in standard input for -")
	flags.StringVarP(&f.labels, "selector", "l", "", "wait for the objects with these labels, such as app=web")
	flags.BoolVar(&f.all, "all", false, "wait for all workloads, claims and custom resources in the namespace")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "look in all namespaces, and at cluster-scoped objects")
}

func (f *selectionFlags) searches() bool { return f.all || f.allNamespaces || f.labels != "" }

// namesOneObject is true for KIND/NAME and for KIND NAME.
func (f *selectionFlags) namesOneObject(args []string) bool {
	return !f.searches() && len(f.files) == 0 && (len(args) == 1 || len(args) == 2 && !strings.Contains(args[0], "/"))
}

func (f *selectionFlags) selection(stdin io.Reader, namespace string, args []string) (s readiness.Selection, _ error) {
	s = readiness.Selection{All: f.searches(), Namespace: namespace, Labels: f.labels}
	if f.allNamespaces {
		s.Namespace = ""
	}
	switch {
	case len(args) == 0 && len(f.files) == 0 && !s.All:
		return s, errors.New("say what to wait for: KIND/NAME, such as deployment/web, or -f FILE, -l SELECTOR or --all")
	case s.All && (len(f.files) > 0 || len(args) > 1 || len(args) == 1 && strings.Contains(args[0], "/")):
		return s, errors.New("--all, -A and -l take at most a list of kinds, such as deployments,jobs: leave them out to wait for names or files")
	case s.All && len(args) == 1:
		s.Kinds, args = strings.Split(args[0], ","), nil
	}
	prefix := ""
	if len(args) > 1 && !strings.Contains(args[0], "/") {
		prefix, args = args[0]+"/", args[1:]
	}
	for _, arg := range args {
		ref, err := readiness.ParseRef(namespace, prefix+arg)
		if err != nil {
			return s, err
		}
		s.Objects = append(s.Objects, ref)
	}
	objects, err := controlplane.Manifests{Paths: f.files, Stdin: stdin}.Read()
	for _, obj := range objects {
		if obj.GetName() == "" {
			return s, fmt.Errorf("cannot wait for a %s that has only a generateName", obj.GetKind())
		}
		kind := obj.GroupVersionKind()
		s.Listed = append(s.Listed, readiness.Ref{Kind: kind.GroupKind().String(), Namespace: cmp.Or(obj.GetNamespace(), namespace), Name: obj.GetName()})
	}
	return s, err
}

func (f *selectionFlags) wait(command *cobra.Command, flags *waitFlags, args []string) error {
	config, namespace, err := flags.cluster.config()
	if err != nil {
		return err
	}
	selection, err := f.selection(command.InOrStdin(), namespace, args)
	if err != nil {
		return err
	}
	ctx, cancel, err := flags.context(command)
	if err != nil {
		return err
	}
	defer cancel()
	client, err := readiness.New(config)
	if err != nil {
		return err
	}
	defer client.Close()

	summary, err := client.WaitAll(ctx, selection, readiness.Options{Grace: cmp.Or(flags.grace, -1)})
	if len(summary.Hidden) > 0 {
		command.PrintErrln("minicp: warning: you may not list these, so they were left out:", term.Line(strings.Join(summary.Hidden, ", ")))
	}
	total := len(summary.Objects)
	_, isBlocked := errors.AsType[*readiness.BlockedError](err)
	switch {
	case err == nil && total == 0 && f.labels != "":
		return fmt.Errorf("no object matches %s", f.labels)
	case err == nil && total == 0 && selection.Namespace != "":
		printLine(command, "Namespace %s has nothing to wait for. -A looks in all namespaces.", selection.Namespace)
		return nil
	case err == nil:
		printLine(command, "%d of %d objects are ready", total, total)
		return nil
	case !isBlocked && !errors.Is(err, context.DeadlineExceeded):
		return err
	}
	blocked, waiting := summary.In(readiness.Blocked), summary.In(readiness.Progressing)
	printStuck(command.ErrOrStderr(), slices.Concat(blocked, waiting))
	if len(blocked) > 0 {
		return exitError{fmt.Errorf("%d of %d objects are not ready, %d of them blocked", len(blocked)+len(waiting), total, len(blocked)), exitBlocked}
	}
	return exitError{fmt.Errorf("%d of %d objects are not ready after %s", len(waiting), total, flags.timeout), exitTimedOut}
}

// printStuck prints each object's findings under its namespace, and then each hint once.
func printStuck(w io.Writer, stuck []readiness.Diagnosis) {
	namespaceOf := func(d readiness.Diagnosis) string { return d.Findings[0].Object.Namespace }
	slices.SortStableFunc(stuck, func(a, b readiness.Diagnosis) int { return strings.Compare(namespaceOf(a), namespaceOf(b)) })
	var text strings.Builder
	hints := sets.New[string]()
	for i, d := range stuck {
		if namespace := namespaceOf(d); namespace != "" && (i == 0 || namespace != namespaceOf(stuck[i-1])) {
			fmt.Fprintf(&text, "In namespace %s:\n", term.Line(namespace))
		}
		hints.Insert(d.Hint)
		d.Hint = ""
		_ = printFindings(&text, d)
	}
	for _, hint := range sets.List(hints.Delete("")) {
		fmt.Fprintln(&text, hint)
	}
	_, _ = io.WriteString(w, text.String())
}
