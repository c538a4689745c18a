package daemonset

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	firstPause = time.Second
	maxPause   = 15 * time.Minute
)

// strikes remembers one DaemonSet's failed pods by node, so that a pod that its
// kubelet always rejects is not replaced in a hot loop.
type strikes map[string]strike

type strike struct {
	pod        types.UID
	generation int64
	at         time.Time
	pause      time.Duration
}

// due tells when a failed pod may be replaced. Asking twice changes nothing.
func (s strikes) due(now time.Time, node string, pod types.UID, generation int64) time.Time {
	last, repeat := s[node]
	if last.pod != pod || last.generation != generation {
		next := strike{pod: pod, generation: generation, at: now}
		if repeat && last.generation == generation {
			next.pause = min(max(2*last.pause, firstPause), maxPause)
		}
		s[node] = next
	}
	return s[node].at.Add(s[node].pause)
}

func (s strikes) expire(now time.Time) {
	maps.DeleteFunc(s, func(_ string, last strike) bool { return now.Sub(last.at) > 2*maxPause })
}
