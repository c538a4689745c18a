//go:build linux || darwin

package process

import (
	"math"
	"syscall"
)

// AddressSpace is the process's limit on virtual memory (ulimit -v), if it has one.
func AddressSpace() (bytes int64, limited bool) {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_AS, &limit) != nil || limit.Cur >= math.MaxInt64 {
		return 0, false
	}
	return int64(limit.Cur), true
}
