package shell

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"strings"

	"github.com/minicp-dev/minicp/kubeletsim/internal/thread"
)

// request is what curl or wget was asked for.
type request struct {
	method, url     string
	headers, data   []string
	user, authority string
	insecure        bool
	follow          bool
	timeout         string
}

// fetch sends a request, and gives the response to handle. Only the pod network is dialled.
func (c *call) fetch(r request, handle func(response *http.Response, body io.Reader) error) error {
	limit, err := parseSeconds(cmp.Or(r.timeout, "0"))
	if err != nil {
		return err
	}
	ctx, cancel := c.WithTimeout(c.ctx, limit)
	defer cancel()
	if r.method == "" && r.data != nil {
		r.method = http.MethodPost
	}
	if !strings.Contains(r.url, "://") {
		r.url = "http://" + r.url
	}
	outgoing, err := http.NewRequestWithContext(thread.Detach(ctx), r.method, r.url, strings.NewReader(strings.Join(r.data, "&")))
	if err != nil {
		return err
	}
	outgoing.Header = http.Header{"User-Agent": {c.tool}, "Accept": {"*/*"}}
	if r.data != nil {
		outgoing.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	if name, password, _ := strings.Cut(r.user, ":"); r.user != "" {
		outgoing.SetBasicAuth(name, password)
	}
	for _, header := range r.headers {
		name, value, _ := strings.Cut(header, ":")
		outgoing.Header.Set(name, strings.TrimSpace(value))
	}
	outgoing.Host = cmp.Or(outgoing.Header.Get("Host"), outgoing.Host)
	// An empty pool keeps the host's certificates from being read.
	config := &tls.Config{InsecureSkipVerify: r.insecure, RootCAs: x509.NewCertPool()}
	if r.authority != "" {
		pem, err := c.fs.ReadFile(r.authority)
		if err != nil {
			return err
		}
		config.RootCAs.AppendCertsFromPEM(pem)
	}
	client := http.Client{Transport: &http.Transport{DialContext: c.dial, TLSClientConfig: config, DisableKeepAlives: true, DisableCompression: true}}
	if !r.follow {
		client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	var response *http.Response
	t := thread.From(ctx)
	if t.Await(networkSettleTimeout, func() { response, err = client.Do(outgoing) }); err != nil { //nolint:bodyclose // closed below
		return cmp.Or(context.Cause(ctx), errors.Unwrap(err))
	}
	defer response.Body.Close()
	return handle(response, awaited{t, response.Body})
}

// save copies a body to a file, or for "" and "-" to standard output.
func (c *call) save(name string, body io.Reader) error {
	out := c.out
	if name != "" && name != "-" {
		opened, done, err := c.open(c.ctx, name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
		if err != nil {
			return err
		}
		defer done()
		out = counted{opened, c.job, c.ctx}
	}
	_, err := io.Copy(out, body)
	return err
}

func writeHead(out io.Writer, response *http.Response) error {
	_, err := fmt.Fprintf(out, "%s %s\r\n", response.Proto, response.Status)
	err = cmp.Or(err, response.Header.Write(out))
	_, end := io.WriteString(out, "\r\n")
	return cmp.Or(err, end)
}

type statusError struct{ *http.Response }

func (e statusError) Error() string { return "server returned error: " + e.Proto + " " + e.Status }

func curl(c *call) error {
	// The digits stand for options that have only a long name.
	given, err := c.options("sSfLkiIgqv4X:H:d:o:w:m:u:1:2:3:", "silent=s", "show-error=S", "fail=f", "location=L", "insecure=k", "include=i", "head=I",
		"verbose=v", "request=X", "header=H", "data=d", "data-binary=d", "output=o", "write-out=w", "max-time=m", "user=u", "connect-timeout=1", "cacert=2", "interface=3")
	if err = cmp.Or(err, c.need(1)); err != nil {
		return err
	}
	r := request{
		method: given.value('X'), url: c.args[0], headers: given['H'], data: given['d'], user: given.value('u'), authority: given.value('2'),
		insecure: given.has('k'), follow: given.has('L'), timeout: given.value('m'),
	}
	if given.has('I') {
		r.method = http.MethodHead
	}
	for i, data := range r.data {
		if name, fromFile := strings.CutPrefix(data, "@"); fromFile {
			c.args = []string{name}
			if r.data[i], err = c.allInput(); err != nil || c.failed {
				return err
			}
		}
	}
	status := 0
	err = c.fetch(r, func(response *http.Response, body io.Reader) error {
		if status = response.StatusCode; status >= http.StatusBadRequest && given.has('f') {
			return statusError{response}
		}
		var head bytes.Buffer
		if given.has('i') || given.has('I') {
			_ = writeHead(&head, response)
		}
		return c.save(given.value('o'), io.MultiReader(&head, body))
	})
	summary := strings.NewReplacer("%{http_code}", fmt.Sprintf("%03d", status), `\n`, "\n").Replace(given.value('w'))
	if strings.Contains(summary, "%{") {
		return lacks("curl -w %s", summary)
	}
	if err = cmp.Or(err, c.printf("%s", summary)); err == nil {
		return nil
	}
	code := curlExitCode(err)
	if !given.has('s') || given.has('S') {
		c.report(fmt.Errorf("(%d) %s", int(code), describe(err)))
	}
	return code
}

func curlExitCode(err error) exitCode {
	_, unresolved := errors.AsType[*net.DNSError](err)
	_, rejected := errors.AsType[statusError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	failure, onNetwork := errors.AsType[*net.OpError](err)
	switch {
	case unresolved:
		return 6
	case onNetwork && failure.Op == "dial":
		return 7
	case rejected:
		return 22
	case errors.Is(err, errTimedOut):
		return 28
	case untrusted:
		return 60
	}
	return 56
}

func wget(c *call) error {
	given, err := c.options("qSO:T:t:1:2:3:45", "quiet=q", "server-response=S", "output-document=O", "timeout=T", "tries=t",
		"header=1", "post-data=2", "ca-certificate=3", "spider=4", "no-check-certificate=5", "no-verbose=q")
	if err = cmp.Or(err, c.need(1)); err != nil {
		return err
	}
	// Like busybox's, it checks a certificate only if it is given an authority.
	r := request{url: c.args[0], headers: given['1'], data: given['2'], authority: given.value('3'), insecure: !given.has('3'), follow: true, timeout: given.value('T')}
	return c.fetch(r, func(response *http.Response, body io.Reader) error {
		if given.has('S') {
			_ = writeHead(c.err, response)
		}
		_, name := path.Split(response.Request.URL.Path)
		switch {
		case response.StatusCode >= http.StatusBadRequest:
			return statusError{response}
		case given.has('4'):
			return nil
		}
		return c.save(cmp.Or(given.value('O'), name, "index.html"), body)
	})
}
