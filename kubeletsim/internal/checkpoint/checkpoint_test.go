package checkpoint

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-logr/logr"
	"go.etcd.io/bbolt"

	"github.com/minicp-dev/minicp/kubeletsim/internal/life"
)

func written(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "probes.db")
	s, loss := Open(path, logr.Discard())
	if !errors.Is(loss, ErrMissing) {
		t.Fatalf("a new checkpoint reports %v", loss)
	}
	s.Set("kept", life.Checkpoint{Unmounted: "needle"})
	s.Set("removed", life.Checkpoint{Unmounted: "other"})
	s.Set("removed", life.Checkpoint{})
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
	if s.Set("kept", life.Checkpoint{Unmounted: "needle"}); s.dirty.Len() > 0 {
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
			s.Set("new", life.Checkpoint{Unmounted: "x"})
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

func TestOtherFilesAreNotTakenForDamagedCheckpoints(t *testing.T) {
	dir := t.TempDir()
	notes, database := filepath.Join(dir, "notes"), filepath.Join(dir, "other.db")
	db, err := bbolt.Open(database, 0o600, nil)
	if err != nil {
		t.Fatal(err)
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucket([]byte("key"))
		return err
	})
	if err := errors.Join(err, db.Close(), os.WriteFile(notes, []byte("mine"), 0o600)); err != nil {
		t.Fatal(err)
	}
	for path, usable := range map[string]bool{
		dir: false, notes: false, database: false, filepath.Join(dir, "no", "file"): false, filepath.Join(dir, "new"): true, written(t): true,
	} {
		if err := CheckPath(path); (err == nil) != usable {
			t.Errorf("%s: %v", path, err)
		}
	}
	if _, loss := Open(dir, logr.Discard()); loss == nil {
		t.Error("a directory opens")
	}
	if text, err := os.ReadFile(notes); string(text) != "mine" {
		t.Errorf("the directory's file has %q, %v", text, err)
	}
}
