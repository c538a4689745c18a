package pki

import (
	"sync"
	"time"
)

// renewBefore is how much of a certificate's life must be left to keep it.
const renewBefore = 90 * 24 * time.Hour

// Renewing is a certificate that is issued anew when it is asked for near its end.
type Renewing struct {
	issue func() (*Pair, error)

	mu   sync.Mutex
	pair *Pair
}

func (p *Pair) fresh() bool { return time.Until(p.Certificate.NotAfter) > renewBefore }

// Current returns the certificate to use now.
func (r *Renewing) Current() *Pair {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.pair.fresh() {
		// One that could not be saved is as good, and the next start makes another.
		if pair, _ := r.issue(); pair != nil {
			r.pair = pair
		}
	}
	return r.pair
}

func loadRenewing(files Files, name string, usable func(*Pair) bool, issue func() (*Pair, error)) (*Renewing, error) {
	pair, err := load(files, name, usable, issue)
	return &Renewing{pair: pair, issue: func() (*Pair, error) { return save(files, name, issue) }}, err
}
