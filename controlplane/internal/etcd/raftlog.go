package etcd

import (
	"fmt"
	"os"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.uber.org/zap"
)

// maxSegments is how many WAL segments there may be before a raft snapshot is due.
const maxSegments = 2

// raftLog bounds etcd's raft log in bytes, on disk and in memory. etcd itself counts
// entries, whatever their size, and removes old files only every 30 seconds.
type raftLog struct {
	server *etcdserver.EtcdServer
	// dir is the WAL's. While it is open, no other directory can have its inode.
	dir *os.File
}

// check fails if the WAL is no longer where the next start would look for it.
func (l raftLog) check() error {
	opened, err := l.dir.Stat()
	if err != nil {
		return err
	}
	if found, err := os.Stat(l.dir.Name()); err != nil || !os.SameFile(opened, found) {
		return fmt.Errorf("the data dir has been removed (%s is gone): the cluster can store nothing more", l.server.Cfg.DataDir)
	}
	return nil
}

// trim removes the files that the latest raft snapshot covers, and requests a new
// snapshot if more than keep segments are left. It must not run once etcd is closing:
// only etcd's file locks tell which segments are still needed.
func (l raftLog) trim(keep int) {
	select {
	case <-l.server.StoppingNotify():
		return
	default:
	}
	// A purge whose stop channel is closed makes one pass. What it fails to remove, the next one tries again.
	once := make(chan struct{})
	close(once)
	segments, _ := fileutil.PurgeFileWithDoneNotify(zap.NewNop(), l.dir.Name(), "wal", 1, time.Hour, once)
	snapshots, _ := fileutil.PurgeFileWithoutFlock(zap.NewNop(), l.server.Cfg.SnapDir(), "snap", 2, time.Hour, once)
	<-segments
	<-snapshots
	if names, _ := fileutil.ReadDir(l.dir.Name(), fileutil.WithExt(".wal")); len(names) > keep {
		requestSnapshot(l.server)
	}
}

// requestSnapshot has etcd take a raft snapshot after its next write. ForceSnapshot sets
// a flag that etcd reads without a lock. If the request is lost, the next trim repeats it.
//
//go:norace
func requestSnapshot(server *etcdserver.EtcdServer) { server.ForceSnapshot() }
