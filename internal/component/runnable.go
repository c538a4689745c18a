package component

import (
	"context"
	"sync"
)

// Runnable is a controller, a scheduler or a fleet of kubelets. Its constructor
// registers handlers; Run works until ctx ends and its goroutines have.
type Runnable interface {
	Run(ctx context.Context)
}

// Group runs several parts as one.
type Group []Runnable

// Run returns when all parts have.
func (g Group) Run(ctx context.Context) {
	var parts sync.WaitGroup
	for _, part := range g {
		parts.Go(func() { part.Run(ctx) })
	}
	parts.Wait()
}
