package component

import (
	"context"
	"sync"
)

// Runnable is a controller, a scheduler or a fleet of kubelets. Its constructor registers event handlers. Run returns
// once ctx has ended and all its goroutines have exited.
type Runnable interface {
	Run(ctx context.Context)
}

// Group runs several components as one.
type Group []Runnable

// Run returns when all components have returned.
func (g Group) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, member := range g {
		running.Go(func() { member.Run(ctx) })
	}
	running.Wait()
}
