package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
	"github.com/minicp-dev/minicp/controlplane/internal/process"
	"github.com/minicp-dev/minicp/controlplane/internal/snapshot"
	"github.com/minicp-dev/minicp/controlplane/internal/storage"
	"github.com/minicp-dev/minicp/internal/datadir"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/kubeletsim"
)

const (
	// SnapshotPath is where a cluster serves its snapshot. It is a non-resource URL, so no role for objects grants it.
	SnapshotPath = "/minicp/snapshot"

	restoringDir = "restoring"
	replacedDir  = "etcd.before-restore"
)

// Snapshot writes the cluster's objects as of one moment, its clock and its probe state.
func (c *Cluster) Snapshot(ctx context.Context, out io.Writer) (err error) {
	header := snapshot.Header{ClockOffset: c.env.Clock.Offset(), KubernetesVersion: features.Version().String()}
	if c.fleet != nil {
		if header.ProbeState, err = c.fleet.ExportProbeState(); err != nil {
			return err
		}
	}
	return snapshot.Save(ctx, out, c.backend.Client(), storage.Root+"/", header)
}

func (c *Cluster) serveSnapshots() {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+SnapshotPath, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		if err := c.Snapshot(r.Context(), w); err != nil {
			c.config.Log.Error(err, "Could not send a snapshot")
			panic(http.ErrAbortHandler)
		}
	})
	c.server.Handle(SnapshotPath, mux)
}

// SaveSnapshot is Cluster.Snapshot for the data dir of a cluster that is not running.
func SaveSnapshot(ctx context.Context, dataDir string, out io.Writer) (err error) {
	if exists, err := datadir.Exists(dataDir); err != nil {
		return err
	} else if !exists {
		return fmt.Errorf("there is no cluster in %s", dataDir)
	}
	process.Prepare()
	c := &Cluster{}
	if c.dir, err = datadir.Open(dataDir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.dir.Close()) }()
	if c.dir.Has(externalFile) || !c.dir.Has(startedFile) {
		return fmt.Errorf("%s holds no objects of its own: save the cluster while it runs", dataDir)
	}
	version, err := storedVersion(dataDir)
	if err != nil {
		return err
	}
	header := snapshot.Header{KubernetesVersion: version.String()}
	if header.ClockOffset, err = c.loadOffset(); err != nil {
		return err
	}
	if header.ProbeState, err = kubeletsim.ReadProbeState(c.dir.Path(checkpointFile)); err != nil {
		return err
	}
	var backend etcd.Backend
	if backend, err = c.openEtcd(ctx); err != nil {
		return err
	}
	defer backend.Close()
	return snapshot.Save(ctx, out, backend.Client(), storage.Root+"/", header)
}

// openSnapshot opens and checks a snapshot file, which can be read until done is called.
func openSnapshot(path string) (_ *snapshot.File, done func(), _ error) {
	in, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	info, err := in.Stat()
	if err != nil {
		return nil, nil, errors.Join(err, in.Close())
	}
	file, err := snapshot.Open(in, info.Size())
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("%s %w", path, err), in.Close())
	}
	return file, func() { _ = in.Close() }, nil
}

// RestoreSnapshot makes a data dir, new or of a cluster that is not running, hold
// what a snapshot file does. It checks the whole file before it touches anything.
// The dir keeps its keys, and clients of the earlier cluster have to list again.
func RestoreSnapshot(ctx context.Context, dataDir, path string) (err error) {
	file, done, err := openSnapshot(path)
	if err != nil {
		return err
	}
	defer done()
	version, err := snapshotVersion(file.KubernetesVersion)
	if err != nil {
		return fmt.Errorf("%s %w", path, err)
	}
	file.KubernetesVersion = version.String()
	process.Prepare()
	dir, err := datadir.Open(dataDir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir.Path(restoringDir)), dir.Close()) }()
	if dir.Has(externalFile) {
		return fmt.Errorf("the cluster in %s stores its objects in an external etcd: restore into another data dir", dataDir)
	}
	if err := os.RemoveAll(dir.Path(restoringDir)); err != nil {
		return err
	}
	if err := file.Unpack(ctx, dir.Path(restoringDir, etcdDir)); err != nil {
		return fmt.Errorf("restoring %s: %w", path, err)
	}
	if file.ProbeState == nil {
		file.ProbeState = []byte("{}")
	}
	if err := kubeletsim.ImportProbeState(dir.Path(restoringDir, checkpointFile), file.ProbeState); err != nil {
		return fmt.Errorf("restoring the probe state of %s: %w", path, err)
	}
	return installRestored(dir, file.Header)
}

// installRestored moves etcd's directory into place last. If it is interrupted, Start rejects the data dir until the restore is repeated.
func installRestored(dir *datadir.Dir, header snapshot.Header) error {
	defer dir.Sync()
	if err := errors.Join(dir.WriteFile(startedFile, nil), os.RemoveAll(dir.Path(creatingFile))); err != nil {
		return err
	}
	if dir.Has(etcdDir) {
		if err := keepReplaced(dir); err != nil {
			return err
		}
	}
	if err := errors.Join(
		dir.WriteFile(versionFile, fmt.Appendln(nil, header.KubernetesVersion)),
		dir.WriteFile(offsetFile, fmt.Appendln(nil, header.ClockOffset)),
		os.Rename(dir.Path(restoringDir, checkpointFile), dir.Path(checkpointFile)),
	); err != nil {
		return err
	}
	return os.Rename(dir.Path(restoringDir, etcdDir), dir.Path(etcdDir))
}

// keepReplaced moves the objects, the clock, the probe state and the version to replacedDir. What an earlier
// restore put there stays under a number, as it may be the only good copy.
func keepReplaced(dir *datadir.Dir) error {
	if err := datadir.MoveAside(dir.Path(replacedDir)); err != nil {
		return err
	}
	if err := os.Rename(dir.Path(etcdDir), dir.Path(replacedDir)); err != nil {
		return err
	}
	for _, name := range []string{offsetFile, checkpointFile, versionFile} {
		// None is worth failing a restore for: a damaged dir may have anything in etcd's place.
		_ = os.Rename(dir.Path(name), dir.Path(replacedDir, name))
	}
	return nil
}
