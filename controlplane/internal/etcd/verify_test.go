package etcd

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/storage/wal"

	"github.com/minicp-dev/minicp/controlplane/internal/process"
)

func TestVerifyFindsDamage(t *testing.T) {
	// The log then has several segments. Prepare would set their size again.
	process.Prepare()
	defer func(bytes int64) { wal.SegmentSizeBytes = bytes }(wal.SegmentSizeBytes)
	wal.SegmentSizeBytes = 64 << 10
	whole := t.TempDir()
	e, err := Start(t.Context(), Options{Dir: whole})
	if err != nil {
		t.Fatal(err)
	}
	for i := range 20 {
		if _, err := e.client.Kubernetes.OptimisticPut(t.Context(), fmt.Sprint(i), make([]byte, 9<<10), 0, kubernetes.PutOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	e.Close()
	if err := Verify(whole); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		file, want string
		damage     func([]byte) []byte
	}{
		{"snap/db", "is missing", func([]byte) []byte { return nil }},
		{"snap/db", "cut short", func(data []byte) []byte { return data[:128<<10] }},
		{"snap/db", "database", func(data []byte) []byte {
			start := 2 * os.Getpagesize()
			return append(data[:start], bytes.Repeat([]byte{7}, len(data)-start)...)
		}},
		{"wal/*.wal", "breaks off", func([]byte) []byte { return nil }},
		{"wal/*.wal", "breaks off", func(data []byte) []byte { return data[:5000] }},
	} {
		dir := t.TempDir()
		if err := os.CopyFS(dir, os.DirFS(whole)); err != nil {
			t.Fatal(err)
		}
		paths, _ := filepath.Glob(filepath.Join(dir, "member", test.file))
		data, err := os.ReadFile(paths[len(paths)-1])
		if err == nil {
			err = os.WriteFile(paths[len(paths)-1], test.damage(data), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		if err := Verify(dir); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("a damaged %s gave %v, want %s", test.file, err, test.want)
		}
	}
}
