//go:build unix

package datadir

import (
	"os"
	"syscall"
)

// otherOwner returns a file's owner, and true if this process runs as root and the file belongs to another user.
func otherOwner(path string) (uid, gid int, other bool) {
	if os.Geteuid() != 0 {
		return 0, 0, false
	}
	info, err := os.Stat(path)
	if err != nil {
		return 0, 0, false
	}
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid), stat.Uid != 0
}
