package ui

import (
	"net"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestOnlyThePagesOwnRequestsAreAnswered(t *testing.T) {
	s := New(Source{}, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 8123})
	for _, c := range []struct {
		name, method, address, origin string
		want                          int
	}{
		{"the page", "GET", s.URL(), "", 200},
		{"its own request", "GET", s.URL() + "app.js", "http://127.0.0.1:8123", 200},
		{"localhost", "GET", strings.Replace(s.URL(), "127.0.0.1", "localhost", 1), "", 200},
		{"no token", "GET", "http://127.0.0.1:8123/api/nodes", "", 403},
		{"half a token", "GET", s.URL()[:len(s.URL())-5] + "/", "", 403},
		{"another name for this machine", "GET", strings.Replace(s.URL(), "127.0.0.1", "example.com", 1), "", 403},
		{"another site", "GET", s.URL(), "http://127.0.0.1:9000", 403},
		{"a write", "POST", s.URL() + "api/nodes", "", 405},
		{"the ticket", "GET", s.OneTimeURL(), "", 302},
		{"the ticket again", "GET", s.OneTimeURL(), "", 403},
	} {
		request, response := httptest.NewRequest(c.method, c.address, nil), httptest.NewRecorder()
		request.Header.Set("Origin", c.origin)
		if s.ServeHTTP(response, request); response.Code != c.want || !strings.HasPrefix(response.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s gets %d with the headers %v, want %d", c.name, response.Code, response.Header(), c.want)
		}
	}
}
