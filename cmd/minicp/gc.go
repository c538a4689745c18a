package main

import (
	"os"
	"runtime/debug"
)

// tuneGC trades memory for speed, unless the user has chosen otherwise.
func tuneGC() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200)
	}
}
