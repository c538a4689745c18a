package containers

import (
	"io"
	"slices"
	"strings"
	"sync"
	"time"
)

// maxLogBytes is how much of a run's output is kept. An entry counts entryBytes more than its text.
const maxLogBytes, entryBytes = 1 << 20, 48

// Entry is a line of a log with its newline, or a part of one.
type Entry struct {
	At     time.Time
	Text   string
	Stderr bool
}

// output is what a run has written.
type output struct {
	now func() time.Time

	mu             sync.Mutex
	entries        []Entry
	dropped, bytes int
	changed        chan struct{} // created on demand, closed at the next entry
}

type outputWriter struct {
	*output
	stderr bool
}

func (o *output) writer(stderr bool) io.Writer { return outputWriter{o, stderr} }

func (w outputWriter) Write(data []byte) (int, error) {
	w.add(string(data[max(len(data)-maxLogBytes/2, 0):]), w.stderr)
	return len(data), nil
}

func (o *output) add(text string, stderr bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := o.now()
	for line := range strings.Lines(text) {
		o.entries, o.bytes = append(o.entries, Entry{now, line, stderr}), o.bytes+entryBytes+len(line)
	}
	for ; o.bytes > maxLogBytes; o.dropped++ {
		o.entries, o.bytes = o.entries[1:], o.bytes-entryBytes-len(o.entries[0].Text)
	}
	if o.changed != nil {
		close(o.changed)
		o.changed = nil
	}
}

// read returns the entries that are kept, and how many came before them.
func (o *output) read() (entries []Entry, dropped int, changed <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.changed == nil {
		o.changed = make(chan struct{})
	}
	return slices.Clip(o.entries), o.dropped, o.changed
}

func (o *output) tail(bytes int) (text string) {
	entries, _, _ := o.read()
	for i := len(entries) - 1; i >= 0 && len(text) < bytes; i-- {
		text = entries[i].Text + text
	}
	return text[max(len(text)-bytes, 0):]
}
