package cptest

import (
	"strings"
	"sync"
)

// logLines of the built-in parts are shown when a test fails.
const logLines = 30

// logTail keeps the latest lines. It knows nothing of its cluster, as a library's
// stopped timer can hold on to a logger long after the test.
type logTail struct {
	mu    sync.Mutex
	lines []string
}

func (l *logTail) keep(part, line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines[max(len(l.lines)-logLines+1, 0):], part+" "+line)
}

func (l *logTail) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines, "\n")
}
