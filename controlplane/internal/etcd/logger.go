package etcd

import (
	"strings"

	"github.com/go-logr/logr"
	"go.etcd.io/raft/v3"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// newLogger passes etcd's warnings and errors on. Where etcd would exit the
// process it panics instead, which Start turns into an error.
func newLogger(log logr.Logger) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message"})
	core := zapcore.NewCore(encoder, zapcore.AddSync(lines{log.WithName("etcd")}), zap.WarnLevel)
	return zap.New(core, zap.WithFatalHook(zapcore.WriteThenPanic), zap.WithPanicHook(earlyCampaign{}))
}

// earlyCampaign spares the process one panic. Before it campaigns, raft searches
// its unapplied entries for a change of membership. On a restart, etcd may have
// applied and compacted them a moment before raft hears so. They then hold
// nothing to wait for, which is what raft concludes if it is let go on.
type earlyCampaign struct{}

func (earlyCampaign) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	if !strings.HasPrefix(entry.Message, "error scanning unapplied entries") || !strings.HasSuffix(entry.Message, raft.ErrCompacted.Error()) {
		zapcore.WriteThenPanic.OnWrite(entry, fields)
	}
}

type lines struct{ log logr.Logger }

func (l lines) Write(line []byte) (int, error) {
	l.log.Info(strings.TrimSpace(string(line)))
	return len(line), nil
}
