package cli

import (
	"bytes"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/internal/datadir"
	"github.com/minicp-dev/minicp/internal/term"
)

func newDumpCommand() *cobra.Command {
	var (
		flags   sourceFlags
		options controlplane.DumpOptions
		format  string
	)
	command := &cobra.Command{
		Use:   "dump [FILE]",
		Short: "Save any cluster's objects in a file that can be shared",
		Long: `Dump reads all that RBAC allows, and writes it to a file or to standard output, for --from.

It never reads a Secret's values. It leaves out ConfigMaps' data, the literal values of env, and
the annotations that repeat them. Commands, arguments, labels and custom resources are kept.`,
		Example: `  minicp dump --context production production.yaml
  minicp dump --from kubectl-output.yaml > shareable.yaml`,
		Args: cobra.MaximumNArgs(1),
	}
	command.RunE = func(_ *cobra.Command, args []string) error {
		if format != "yaml" && format != "json" {
			return fmt.Errorf("--output %q: choose yaml or json, and give a file as the argument", format)
		}
		toFile := len(args) > 0 && args[0] != "-"
		options.JSON = format == "json" || toFile && !command.Flags().Changed("output") && filepath.Ext(args[0]) == ".json"
		source, err := flags.source(command)
		if err != nil {
			return err
		}
		if toFile && jsonDumpOutput.checkPath(args[0]) != nil {
			if err := yamlDumpOutput.checkPath(args[0]); err != nil {
				return err
			}
		}
		captureLog().close()
		var text bytes.Buffer
		summary, err := controlplane.Dump(command.Context(), source, &text, options)
		if err != nil {
			return err
		}
		for _, line := range summary {
			command.PrintErrln(term.Line(line))
		}
		if toFile {
			return datadir.Replace(followLinks(args[0]), text.Bytes())
		}
		_, err = text.WriteTo(command.OutOrStdout())
		return err
	}
	flags.addTo(command.Flags())
	command.Flags().StringVarP(&format, "output", "o", "yaml", "yaml, or json, which is faster to import")
	command.Flags().BoolVar(&options.KeepValues, "keep-values", false, "keep ConfigMaps' data and the values of env")
	return command
}
