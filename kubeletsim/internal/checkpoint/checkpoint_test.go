package checkpoint

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-logr/logr"

	"github.com/minicp-dev/minicp/kubeletsim/internal/life"
)

func written(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "probes.db")
	s, loss := Open(path, logr.Discard())
	if !errors.Is(loss, ErrMissing) {
		t.Fatalf("a new checkpoint reports %v", loss)
	}
	s.Set("kept", life.Memory{Unmounted: "needle"})
	s.Set("removed", life.Memory{Unmounted: "other"})
	s.Set("removed", life.Memory{})
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestKeepsWhatIsSetAndWritesOnlyChanges(t *testing.T) {
	s, loss := Open(written(t), logr.Discard())
	t.Cleanup(func() { _ = s.Close() })
	if loss != nil || s.Get("kept").Unmounted != "needle" || s.UIDs().Len() != 1 {
		t.Errorf("got %v, with %v", s.pods, loss)
	}
	if s.Set("kept", life.Memory{Unmounted: "needle"}); s.dirty.Len() > 0 {
		t.Error("an unchanged memory would be written")
	}
}

func TestDamageIsReportedAndTheFileKept(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"garbage":     func(data []byte) []byte { return bytes.Repeat([]byte{0xA5}, len(data)) },
		"cut short":   func(data []byte) []byte { return data[:2*os.Getpagesize()+10] },
		"flipped bit": func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("needle"), []byte("needlE")) },
	} {
		t.Run(name, func(t *testing.T) {
			path := written(t)
			data, err := os.ReadFile(path)
			if err := errors.Join(err, os.WriteFile(path, damage(data), 0o600)); err != nil {
				t.Fatal(err)
			}
			s, loss := Open(path, logr.Discard())
			if _, err := os.Stat(path + ".damaged"); loss == nil || err != nil || !s.Get("kept").IsZero() {
				t.Errorf("loss %v, kept file %v, memory %v", loss, err, s.pods)
			}
			s.Set("new", life.Memory{Unmounted: "x"})
			if err := s.Close(); err != nil {
				t.Fatal(err)
			}
			s, loss = Open(path, logr.Discard())
			t.Cleanup(func() { _ = s.Close() })
			if loss != nil || s.Get("new").IsZero() {
				t.Errorf("the next start has %v, with %v", s.pods, loss)
			}
		})
	}
}
