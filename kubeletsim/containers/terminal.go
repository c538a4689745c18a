package containers

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"strings"
	"sync"

	"github.com/minicp-dev/minicp/kubeletsim/internal/shell"
	"github.com/minicp-dev/minicp/kubeletsim/internal/thread"
)

type terminalOutput struct {
	mu  sync.Mutex
	out io.Writer
}

func (t *terminalOutput) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, err := t.out.Write(bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))); err != nil {
		return 0, err
	}
	return len(data), nil
}

// The keys that a terminal acts on.
const (
	keyInterrupt, keyEOF, keyBackspace, keyKillLine, keyEscape, keyDelete = 0x03, 0x04, 0x08, 0x15, 0x1b, 0x7f
	maxLineRunes                                                          = 4096
)

// pump passes a client's input to a process until it ends. For a terminal it does what the kernel's line discipline would:
// it echoes, edits a line until Enter, and turns Ctrl-C into a signal and Ctrl-D into EOF.
func pump(ctx context.Context, to *thread.Pipe, streams Streams, echo io.Writer, signals *shell.Signals) {
	process := to.For(ctx)
	if !streams.TTY {
		_, _ = io.Copy(process, streams.Stdin)
		return
	}
	var line []rune
	for keys := bufio.NewReader(streams.Stdin); ; {
		key, _, err := keys.ReadRune()
		shown, sent := "", ""
		switch {
		case err != nil:
			return
		case key == '\r' || key == '\n':
			shown, sent, line = "\n", string(line)+"\n", nil
		case key == keyInterrupt:
			shown, line = "^C\n", nil
		case key == keyEOF && len(line) == 0:
			to.SendEOF()
		case key == keyEOF:
			sent, line = string(line), nil
		case key == keyBackspace || key == keyDelete:
			if len(line) > 0 {
				shown, line = "\b \b", line[:len(line)-1]
			}
		case key == keyKillLine:
			shown, line = strings.Repeat("\b \b", len(line)), nil
		case key == keyEscape:
			// A cursor key sends two more bytes, and does nothing.
			_, _ = keys.Discard(min(keys.Buffered(), 2))
		case len(line) < maxLineRunes:
			shown, line = string(key), append(line, key)
		}
		if shown != "" {
			_, err = io.WriteString(echo, shown)
		}
		if key == keyInterrupt {
			signals.Interrupt()
		}
		if _, closed := io.WriteString(process, sent); err != nil || closed != nil {
			return
		}
	}
}
