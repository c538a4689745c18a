package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/term"
)

// printLine prints exactly one line, with control characters escaped.
func printLine(command *cobra.Command, format string, values ...any) {
	_, _ = fmt.Fprintln(command.OutOrStdout(), term.Escape(fmt.Sprintf(format, values...)))
}

func printFindings(w io.Writer, d readiness.Diagnosis) error {
	var text strings.Builder
	for i, finding := range d.Findings {
		fmt.Fprintf(&text, "%s%s\n", strings.Repeat("  ", i), term.Line(finding.String()))
	}
	if d.Hint != "" {
		fmt.Fprintln(&text, d.Hint)
	}
	_, err := io.WriteString(w, text.String())
	return err
}
