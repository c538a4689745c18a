package hostrun

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/minicp-dev/minicp/internal/kube"
)

// upgraded is a connection whose first bytes the HTTP client may have read already.
type upgraded struct {
	net.Conn
	body io.Reader
}

func (u upgraded) Read(into []byte) (int, error) { return u.body.Read(into) }

// Connect asks a cluster to let the caller take the place of a container. forward is called, on a goroutine of its own, for each
// connection to one of its ports.
func Connect(ctx context.Context, config *rest.Config, pod kube.Key, container string, forward func(port int32, client io.ReadWriter)) (*Channel, error) {
	config = rest.CopyConfig(config)
	config.NextProtos = []string{"http/1.1"}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	var raw net.Conn
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { raw = info.Conn }})
	query := url.Values{"namespace": {pod.Namespace}, "pod": {pod.Name}, "container": {container}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(config.Host, "/")+Path+"?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {Protocol}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	} else if response.StatusCode != http.StatusSwitchingProtocols {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 1024))
		return nil, errors.Join(fmt.Errorf("the cluster answers %s: %s", response.Status, bytes.TrimSpace(reason)), response.Body.Close())
	}
	messages := make(chan httpstream.Stream, 1)
	conn, err := spdy.NewServerConnection(upgraded{raw, response.Body}, func(stream httpstream.Stream, replySent <-chan struct{}) error {
		go func() {
			<-replySent
			port, err := strconv.ParseUint(stream.Headers().Get(portHeader), 10, 16)
			if err != nil {
				messages <- stream
				return
			}
			forward(int32(port), stream)
			_ = stream.Close()
		}()
		return nil
	})
	if err != nil {
		return nil, err
	}
	select {
	case stream := <-messages:
		return newChannel(conn, stream), nil
	case <-conn.CloseChan():
		return nil, errors.New("the cluster has closed the connection")
	case <-ctx.Done():
		return nil, errors.Join(context.Cause(ctx), conn.Close())
	}
}
