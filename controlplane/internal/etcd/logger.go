package etcd

import (
	"strings"

	"github.com/go-logr/logr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// newLogger passes etcd's warnings and errors on. Where etcd would exit the
// process it panics instead, which Start turns into an error.
func newLogger(log logr.Logger) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message"})
	core := zapcore.NewCore(encoder, zapcore.AddSync(lines{log.WithName("etcd")}), zap.WarnLevel)
	return zap.New(core, zap.WithFatalHook(zapcore.WriteThenPanic))
}

type lines struct{ log logr.Logger }

func (l lines) Write(line []byte) (int, error) {
	l.log.Info(strings.TrimSpace(string(line)))
	return len(line), nil
}
