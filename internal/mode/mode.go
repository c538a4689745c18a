// Package mode defines how a minicp cluster tells clients whether it is lenient.
package mode

// Path is the non-resource URL that serves a Mode as JSON.
const Path = "/minicp/mode"

// Mode is how a cluster treats what only a real program could provide.
type Mode struct {
	// Lenient is true if the cluster assumes that simulated pods do their job.
	Lenient bool `json:"lenient"`
}
