package cli

import (
	"bytes"
	"io"
	"sync"

	"github.com/go-logr/logr"
	"gopkg.in/natefinch/lumberjack.v2"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
)

// processLog captures the log of the cluster and its libraries. It buffers lines until the data dir exists, so that a
// failed start leaves no file.
type processLog struct {
	logger logr.Logger

	mu    sync.Mutex
	early bytes.Buffer
	out   io.Writer
	file  *lumberjack.Logger
}

func captureLog() *processLog {
	l := &processLog{}
	l.out = &l.early
	l.logger = textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(l)))
	klog.SetLoggerWithOptions(l.logger, klog.ContextualLogger(true))
	return l
}

func (l *processLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.out.Write(line)
}

func (l *processLog) writeTo(path string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.file = &lumberjack.Logger{Filename: path, MaxSize: 20, MaxBackups: 1}
	l.out = l.file
	_, err := l.file.Write(l.early.Bytes())
	l.early = bytes.Buffer{}
	return err
}

// close discards all further lines, which would otherwise recreate the directory of an ephemeral cluster.
func (l *processLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.out = io.Discard
	if l.file != nil {
		_ = l.file.Close()
	}
}
