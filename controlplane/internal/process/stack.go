package process

// GrowStack gives a new goroutine, in one step, the stack that a request needs. The runtime would double
// it several times, each time deep in a call chain whose every frame it has to adjust, which costs a tenth of a small write.
func GrowStack() { largeFrame(false) }

// largeFrame has room for an array, but spends no time on clearing it unless it is used.
//
//go:noinline
func largeFrame(used bool) {
	if used {
		var frame [20 << 10]byte
		keep(frame[:])
	}
}

//go:noinline
func keep([]byte) {}
