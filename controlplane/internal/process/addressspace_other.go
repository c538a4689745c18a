//go:build !linux && !darwin

package process

// AddressSpace is the process's limit on virtual memory, which this system does not report.
func AddressSpace() (bytes int64, limited bool) { return 0, false }
