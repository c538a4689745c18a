// Package upgrade makes client-go's exec, attach and port-forward use a dialer. They ignore rest.Config.Dial, and would
// open a real socket to an address that exists only in memory.
package upgrade

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	gorilla "github.com/gorilla/websocket"
	"k8s.io/apimachinery/pkg/util/httpstream/spdy"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/transport/websocket"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/wsstream"
)

// Dialer is the type of rest.Config.Dial.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// pingPeriod is client-go's.
const pingPeriod = 5 * time.Second

// Through returns a rest.Config.WrapTransport, which has to be the innermost. It leaves other transports as they are.
func Through(dial Dialer) transport.WrapperFunc {
	return func(inner http.RoundTripper) http.RoundTripper {
		switch inner := inner.(type) {
		case *websocket.RoundTripper:
			return webSocket{inner, dial}
		case *spdy.SpdyRoundTripper:
			// The caller keeps inner to get the connection from, so it is replaced in place. The error is for a
			// transport without a TLS configuration, which this is not.
			dialing, _ := spdy.NewRoundTripperWithConfig(spdy.RoundTripperConfig{
				PingPeriod: pingPeriod, UpgradeTransport: &http.Transport{DialContext: dial, TLSClientConfig: inner.TLSClientConfig()},
			})
			*inner = *dialing
		}
		return inner
	}
}

// webSocket leaves its connection in holder, where client-go looks for it.
type webSocket struct {
	holder *websocket.RoundTripper
	dial   Dialer
}

func (w webSocket) RoundTrip(request *http.Request) (*http.Response, error) {
	header, target := request.Header.Clone(), *request.URL
	// A message is a channel's number and its data, and has to fit in one frame.
	size := w.holder.DataBufferSize() + 1024
	dialer := gorilla.Dialer{
		NetDialContext: w.dial, TLSClientConfig: w.holder.TLSConfig, Subprotocols: header[wsstream.WebSocketProtocolHeader],
		ReadBufferSize: size, WriteBufferSize: size,
	}
	delete(header, wsstream.WebSocketProtocolHeader)
	target.Scheme = "wss"
	conn, response, err := dialer.DialContext(request.Context(), target.String(), header)
	if errors.Is(err, gorilla.ErrBadHandshake) {
		defer response.Body.Close()
		reason, _ := io.ReadAll(response.Body)
		return nil, &httpstream.UpgradeFailureError{Cause: fmt.Errorf("%w (%s): %s", err, response.Status, reason)}
	}
	w.holder.Conn = conn
	return response, err
}
