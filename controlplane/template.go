package controlplane

import (
	"io/fs"
	"os"

	"github.com/minicp-dev/minicp/controlplane/internal/harness"
)

// adoptState makes a new data dir, and the clock, those of the cluster that a template was saved from.
func (c *Cluster) adoptState(state *harness.State) error {
	for name, contents := range state.Files {
		if err := c.dir.WriteFile(name, contents); err != nil {
			return err
		}
	}
	c.config.withoutFirstStart()
	c.inherited = &restartState{offset: state.Offset, probeState: state.ProbeState}
	return nil
}

// saveState runs once the components have stopped.
func (c *Cluster) saveState() (err error) {
	state := c.harness.SaveTo
	state.Offset, state.Files = c.env.Clock.Offset(), map[string][]byte{startedFile: nil}
	if c.fleet != nil {
		if state.ProbeState, err = c.fleet.ExportProbeState(); err != nil {
			return err
		}
	}
	keys, err := fs.Glob(os.DirFS(c.dir.Path()), "*.pem")
	for _, name := range keys {
		if err == nil {
			state.Files[name], err = c.dir.ReadFile(name)
		}
	}
	return err
}
