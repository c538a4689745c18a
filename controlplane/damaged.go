package controlplane

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/minicp-dev/minicp/controlplane/internal/apiserver"
	"github.com/minicp-dev/minicp/controlplane/internal/storage"
)

const (
	// damagedDir holds the bytes of the objects that were set aside.
	damagedDir = "damaged"
	// maxDamagedNamed is how many damaged objects one message names.
	maxDamagedNamed = 5
	damagedRemedy   = "start with --set-aside-damaged (Config.SetAsideDamaged in Go) to move such objects to files and run the rest"
)

// handleDamaged runs before any controller does, which would take a damaged object for a deleted one.
func (c *Cluster) handleDamaged(ctx context.Context) error {
	damaged := c.hub.Damaged()
	switch {
	case len(damaged) == 0:
		return nil
	case !c.config.SetAsideDamaged:
		return fmt.Errorf("the cluster holds %s: %s", describeDamaged(damaged), damagedRemedy)
	case c.dir.Temporary():
		return fmt.Errorf("the cluster holds %s, and an ephemeral one has nowhere to keep the bytes: give it a data dir", describeDamaged(damaged))
	}
	if err := os.MkdirAll(c.dir.Path(damagedDir), 0o700); err != nil {
		return err
	}
	for _, d := range damaged {
		// The hash keeps apart long names, and an object that is damaged a second time.
		name := url.PathEscape(strings.ReplaceAll(strings.TrimPrefix(d.Key, storage.Root+"/"), "/", "_"))
		sum := sha256.Sum256(append([]byte(d.Key), d.Value...))
		file := filepath.Join(damagedDir, fmt.Sprintf("%.200s.%x", name, sum[:6]))
		if err := c.dir.WriteFile(file, d.Value); err != nil {
			return fmt.Errorf("setting aside %q: %w", d.Key, err)
		}
		if err := c.hub.Remove(ctx, d); err != nil {
			return fmt.Errorf("setting aside %q: %w", d.Key, err)
		}
		c.warnings = append(c.warnings, fmt.Sprintf("moved the damaged object %q (%v) to %s", d.Key, d.Err, c.dir.Path(file)))
	}
	return nil
}

func describeDamaged(damaged []storage.Damaged) string {
	var named []string
	for _, d := range damaged[:min(len(damaged), maxDamagedNamed)] {
		named = append(named, fmt.Sprintf("%q (%.200s)", d.Key, d.Err.Error()))
	}
	if len(damaged) == 1 {
		return "a damaged object, " + named[0]
	}
	if more := len(damaged) - len(named); more > 0 {
		named = append(named, fmt.Sprintf("and %d more", more))
	}
	return fmt.Sprintf("%d damaged objects, %s", len(damaged), strings.Join(named, ", "))
}

// VerifySnapshot checks a snapshot file, and fails if it holds objects that a cluster could not decode.
// Saving and restoring copy such objects as they are.
func VerifySnapshot(path string) error {
	file, done, err := openSnapshot(path)
	if err != nil {
		return err
	}
	defer done()
	verifier, err := apiserver.NewVerifier()
	if err != nil {
		return err
	}
	var damaged []storage.Damaged
	err = file.Visit(func(key string, value []byte) {
		if err := verifier.Verify(key, value); err != nil {
			damaged = append(damaged, storage.Damaged{Key: key, Err: err})
		}
	})
	if err != nil || len(damaged) == 0 {
		return err
	}
	return fmt.Errorf("%s holds %s: %s", path, describeDamaged(damaged), damagedRemedy)
}
