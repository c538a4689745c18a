package cptest

import (
	"strings"
	"sync"
)

// logLines of the built-in components are shown when a test fails.
const logLines = 30

// logTail keeps the latest lines. It must not refer to its cluster, because a
// library's stopped timer can keep a logger alive long after the test.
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
