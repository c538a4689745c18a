package bench

import (
	"context"
	"fmt"
	"os"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/prometheus/procfs"
)

// UsageOf reads the processes' usage from /proc.
func UsageOf(pids ...int) (func() (time.Duration, int64), error) {
	read := func() (cpu time.Duration, resident int64, err error) {
		for _, pid := range pids {
			process, err := procfs.NewProc(pid)
			if err != nil {
				return 0, 0, fmt.Errorf("cannot read the usage of process %d: %w", pid, err)
			}
			stat, err := process.Stat()
			if err != nil {
				return 0, 0, err
			}
			cpu, resident = cpu+time.Duration(stat.CPUTime()*float64(time.Second)), resident+int64(stat.ResidentMemory())
		}
		return cpu, resident, nil
	}
	_, _, err := read()
	return func() (time.Duration, int64) {
		// Ignore the error: if a process has exited, the run fails anyway.
		cpu, resident, _ := read()
		return cpu, resident
	}, err
}

// OwnUsage reads this process's usage. Without /proc it takes the Go runtime's estimates.
func OwnUsage() func() (time.Duration, int64) {
	if usage, err := UsageOf(os.Getpid()); err == nil {
		return usage
	}
	return func() (time.Duration, int64) {
		s := []metrics.Sample{
			{Name: "/cpu/classes/total:cpu-seconds"}, {Name: "/cpu/classes/idle:cpu-seconds"},
			{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
		}
		metrics.Read(s)
		return time.Duration((s[0].Value.Float64() - s[1].Value.Float64()) * float64(time.Second)), int64(s[2].Value.Uint64() - s[3].Value.Uint64())
	}
}

// cpuTime is zero if the cluster's usage is not known.
func (r *run) cpuTime() (cpu time.Duration) {
	if r.target.Usage != nil {
		cpu, _ = r.target.Usage()
	}
	return cpu
}

// startMeter starts sampling. stop returns the CPU time used since then, and the peak memory.
func startMeter(usage func() (time.Duration, int64)) (stop func() (time.Duration, int64)) {
	if usage == nil {
		return func() (time.Duration, int64) { return 0, 0 }
	}
	before, peak := usage()
	done := make(chan struct{})
	var sampler sync.WaitGroup
	sampler.Go(func() {
		ticker := time.NewTicker(100 * time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				_, resident := usage()
				peak = max(peak, resident)
			case <-done:
				return
			}
		}
	})
	return func() (time.Duration, int64) {
		close(done)
		sampler.Wait()
		after, resident := usage()
		return after - before, max(peak, resident)
	}
}

// awaitIdle waits until the cluster has finished what the set-up left it to do, such as writing events, or for
// timeout. A cluster is idle when it uses less than half a core.
func (r *run) awaitIdle(ctx context.Context) {
	const window, timeout = 50 * time.Millisecond, 10 * time.Second
	for waited := time.Duration(0); r.target.Usage != nil && waited < timeout && ctx.Err() == nil; waited += window {
		before := r.cpuTime()
		if time.Sleep(window); r.cpuTime()-before < window/2 {
			return
		}
	}
}
