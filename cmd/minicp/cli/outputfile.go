package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/minicp-dev/minicp/internal/datadir"
)

// outputKind is a kind of file that a command writes, and how such a file starts.
type outputKind struct{ name, prefix string }

var (
	snapshotOutput = outputKind{"snapshot", "minicp-snapshot "}
	reportOutput   = outputKind{"report", "<!doctype html>"}
	yamlDumpOutput = outputKind{"dump", "apiVersion: v1\nitems:\n"}
	jsonDumpOutput = outputKind{"dump", `{"apiVersion": "v1", "items": [`}
	profileOutput  = outputKind{"profile", "\x1f\x8b"}
)

// checkPath fails if path is one of a data dir's own files, or is an existing, non-empty file of another kind.
func (k outputKind) checkPath(path string) error {
	if datadir.Reserved(followLinks(path)) {
		return fmt.Errorf("%s belongs to a cluster's data dir: give the %s another name", path, k.name)
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	start, err := io.ReadAll(io.LimitReader(file, int64(len(k.prefix))))
	if err = errors.Join(err, file.Close()); err == nil && string(start) != k.prefix {
		return fmt.Errorf("%s exists and is not a %s: remove it, or name another file", path, k.name)
	}
	return err
}
