// Package hostrun is the protocol between minicp run and a cluster.
//
// The command opens one connection, over which the cluster opens SPDY streams: one for messages, and one for each
// connection to a port of the container. So the cluster itself opens no socket, and all ends when the command does.
package hostrun

import (
	"encoding/json"
	"io"
	"io/fs"
	"sync"

	"k8s.io/streaming/pkg/httpstream"
)

const (
	// Path is where a cluster serves the protocol, with the query parameters namespace, pod and container. It is a
	// non-resource URL, so no role for objects grants it.
	Path = "/minicp/run"
	// Protocol is the value of the Upgrade header.
	Protocol = "minicp-run/1"

	portHeader = "Port"
)

// Message has one field set.
type Message struct {
	// From the cluster. Token and Volume come before Start, and again when they change.
	Token     string  `json:"token,omitempty"`
	Volume    *Volume `json:"volume,omitempty"`
	Start     *Start  `json:"start,omitempty"`
	Terminate bool    `json:"terminate,omitempty"`
	Error     string  `json:"error,omitempty"`

	// From the command.
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
	Exit   *int   `json:"exit,omitempty"`
}

// Start says that the container has started.
type Start struct {
	Namespace string   `json:"namespace"`
	Pod       string   `json:"pod"`
	Container string   `json:"container"`
	Env       []string `json:"env"`
	Ports     []int32  `json:"ports"`
}

// Volume is all that is in a mount.
type Volume struct {
	Path  string `json:"path"`
	Files []File `json:"files"`
}

// File is a file or a directory, with its path in the container.
type File struct {
	Path string      `json:"path"`
	Mode fs.FileMode `json:"mode"`
	Data []byte      `json:"data,omitempty"`
}

// Channel is one end of the stream of messages.
type Channel struct {
	httpstream.Connection
	in *json.Decoder

	mu  sync.Mutex
	out *json.Encoder
}

func newChannel(conn httpstream.Connection, stream io.ReadWriter) *Channel {
	return &Channel{Connection: conn, in: json.NewDecoder(stream), out: json.NewEncoder(stream)}
}

// Send ignores a failure, because Receive then fails too.
func (c *Channel) Send(m Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.out.Encode(m)
}

// Receive returns the next message.
func (c *Channel) Receive() (m Message, err error) {
	err = c.in.Decode(&m)
	return m, err
}
