//go:build linux || darwin

package etcd

import "syscall"

func freeBytes(dir string) (int64, error) {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil {
		return 0, err
	}
	if disk.Blocks == 0 {
		// A file system without a size, such as ramfs.
		return 0, syscall.ENOTSUP
	}
	return int64(disk.Bavail * uint64(disk.Bsize)), nil
}
