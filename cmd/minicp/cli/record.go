package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/minicp-dev/minicp/internal/datadir"
)

const (
	recordFile     = "up.json"
	kubeconfigFile = "kubeconfig"
)

// record is the state that `up` saves in a data dir, for its next run and for the other commands.
type record struct {
	// Dir is the directory that the record was written in. It differs from the actual one in a copied data dir.
	Dir string `json:"dir,omitempty"`
	// PID is the process that last became ready.
	PID       int    `json:"pid"`
	Port      int    `json:"port"`
	Server    string `json:"server"`
	Context   string `json:"context"`
	Ephemeral bool   `json:"ephemeral,omitempty"`
	// Merges are all the contexts that have been added to kubeconfigs.
	Merges []merge `json:"merges"`
}

// readRecord reads a data dir's record. For a copied data dir it returns an empty record, because the port and the
// contexts belong to the original.
func readRecord(dir string) (record, error) {
	r, err := loadRecord(dir)
	original := r.Dir
	if name, ok := strings.CutPrefix(r.Context, contextPrefix); ok && original == "" {
		// If the record has no Dir, derive the possible original from the context's name.
		original, _ = localCluster{name: name}.dir()
	}
	if original == "" || sameFile(original, dir) {
		return r, err
	}
	if other, _ := loadRecord(original); len(r.Merges) > 0 && len(other.Merges) > 0 && other.Merges[0].Authority == r.Merges[0].Authority {
		return record{}, nil
	}
	return r, err
}

func loadRecord(dir string) (r record, err error) {
	path := filepath.Join(dir, recordFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return r, fmt.Errorf("%w: if the cluster was run as another user, make its files yours again", err)
	}
	if err := json.Unmarshal(text, &r); err != nil {
		return record{}, fmt.Errorf("%s is damaged (%w): remove it, and the cluster starts on a new port", path, err)
	}
	return r, nil
}

func (r record) write(dir string) error {
	r.Dir = dir
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return datadir.Replace(filepath.Join(dir, recordFile), append(text, '\n'))
}
