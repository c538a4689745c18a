package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/minicp-dev/minicp/controlplane/internal/apiserver"
	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
	"github.com/minicp-dev/minicp/controlplane/internal/storage"
)

const (
	etcdDir = "etcd"
	// creatingFile is there while etcd makes its first files, which hold no object yet.
	creatingFile = "etcd.creating"
	// externalFile says that the objects are in an etcd of the user's.
	externalFile = "etcd.external"
)

func (c *Cluster) openEtcd(ctx context.Context) (etcd.Backend, error) {
	if c.harness.Store == nil && c.dir.Temporary() && len(c.config.Etcd.Servers) == 0 {
		c.harness.Store = etcd.NewStore()
	}
	if c.harness.Store != nil {
		return etcd.OpenMemory(c.harness.Store), nil
	}
	if len(c.config.Etcd.Servers) > 0 {
		return c.connectEtcd(ctx)
	}
	dir := c.dir
	damaged := func(err error) error {
		return fmt.Errorf("data dir %s is damaged (%w): restore a snapshot into it, or delete the cluster", dir.Path(), err)
	}
	fresh := !dir.Has(startedFile) && (dir.Has(creatingFile) || !dir.Has(etcdDir))
	switch {
	case dir.Has(externalFile):
		return nil, fmt.Errorf("the cluster in %s stores its objects in an external etcd: name its servers again", dir.Path())
	case fresh:
		if err := errors.Join(dir.WriteFile(creatingFile, nil), os.RemoveAll(dir.Path(etcdDir))); err != nil {
			return nil, err
		}
	default:
		if err := etcd.Verify(dir.Path(etcdDir)); err != nil {
			return nil, damaged(err)
		}
	}
	options := etcd.Options{Dir: dir.Path(etcdDir), Log: c.config.Log}
	if dir.Has(replacedDir) {
		options.SpaceHint = ", such as what a restore has left in " + dir.Path(replacedDir)
	}
	backend, err := etcd.Start(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("starting etcd in %s: %w", dir.Path(), err)
	}
	if err := os.RemoveAll(dir.Path(creatingFile)); err != nil {
		backend.Close()
		return nil, err
	}
	return backend, nil
}

func (c *Cluster) connectEtcd(ctx context.Context) (etcd.Backend, error) {
	if c.dir.Has(etcdDir) {
		return nil, fmt.Errorf("the cluster in %s has an etcd of its own: use another name or data dir for an external one", c.dir.Path())
	}
	e := c.config.Etcd
	backend, err := etcd.Connect(ctx, etcd.Servers{URLs: e.Servers, CAFile: e.CAFile, CertFile: e.CertFile, KeyFile: e.KeyFile}, c.config.Log)
	if err != nil {
		return nil, err
	}
	if err := storage.CheckOwnership(ctx, backend.Client().KV, apiserver.KindGroups()); err != nil {
		backend.Close()
		return nil, fmt.Errorf("the etcd at %s %w: minicp needs an etcd of its own, and has changed nothing in this one", strings.Join(e.Servers, ","), err)
	}
	if err := c.dir.WriteFile(externalFile, nil); err != nil {
		backend.Close()
		return nil, err
	}
	return backend, nil
}
