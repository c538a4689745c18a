package hostrun

import (
	"errors"
	"io"
	"net/http"
	"strconv"

	"k8s.io/streaming/pkg/httpstream/spdy"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/memnet"
)

// Session is the cluster's end.
type Session struct{ *Channel }

// Accept upgrades a request.
func Accept(w http.ResponseWriter, r *http.Request) (*Session, error) {
	if r.Header.Get("Upgrade") != Protocol {
		http.Error(w, "this path is for minicp run, of the same version as the cluster", http.StatusBadRequest)
		return nil, errors.New("not an upgrade")
	}
	raw, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	_, err = io.WriteString(raw, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+Protocol+"\r\n\r\n")
	if err != nil {
		return nil, errors.Join(err, raw.Close())
	}
	conn, err := spdy.NewClientConnection(raw)
	if err != nil {
		return nil, err
	}
	stream, err := conn.CreateStream(http.Header{})
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &Session{newChannel(conn, stream)}, nil
}

// SetToken gives the program's kubeconfig a new token.
func (s *Session) SetToken(token string) { s.Send(Message{Token: token}) }

// SetVolume replaces the copy of a volume.
func (s *Session) SetVolume(volume Volume) { s.Send(Message{Volume: &volume}) }

// Start starts the program.
func (s *Session) Start(start Start) { s.Send(Message{Start: &start}) }

// Terminate sends it SIGTERM.
func (s *Session) Terminate() { s.Send(Message{Terminate: true}) }

// Wait copies the program's output, and returns its exit code. A command that goes away counts as killed.
func (s *Session) Wait(stdout, stderr io.Writer) int {
	const killed = 137
	for {
		m, err := s.Receive()
		if err != nil || m.Exit != nil {
			return ptr.Deref(m.Exit, killed)
		}
		_, _ = stdout.Write(m.Stdout)
		_, _ = stderr.Write(m.Stderr)
	}
}

// Forward connects a client to a port of the program, until either closes.
func (s *Session) Forward(port int32, client io.ReadWriter) {
	stream, err := s.CreateStream(http.Header{portHeader: {strconv.Itoa(int(port))}})
	if err != nil {
		return
	}
	defer s.RemoveStreams(stream)
	_ = memnet.Splice(client, stream, stream.Close)
	_ = stream.Reset()
}
