package standins

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/minicp-dev/minicp/kubeletsim/program"
)

// netexec answers questions about itself over HTTP and UDP, and asks others on request.
func netexec(c call) func(context.Context) error {
	httpPort, udpPort := c.flags.Int("http-port", 8080, ""), c.flags.Int("udp-port", 8081, "")
	udpAddresses, override := c.flags.StringSlice("udp-listen-addresses", nil, ""), c.flags.String("http-override", "", "")
	files, lingerFor := c.keyPairFlags(), c.flags.Int("delay-shutdown", 0, "")
	return func(stopping context.Context) error {
		ctx, stop := context.WithCancel(context.WithoutCancel(stopping))
		defer stop()
		defer context.AfterFunc(stopping, func() {
			_ = c.Sleep(ctx, time.Duration(*lingerFor)*time.Second)
			stop()
		})()
		fixed, err := url.Parse(*override)
		if err != nil {
			return err
		}
		servers, ctx := errgroup.WithContext(ctx)
		if len(*udpAddresses) == 0 {
			*udpAddresses = []string{""}
		}
		for _, host := range slices.Compact(*udpAddresses) {
			if *udpPort != -1 {
				servers.Go(func() error { return c.serveUDP(ctx, net.JoinHostPort(host, strconv.Itoa(*udpPort)), c.answerDatagram) })
			}
		}
		routes := c.netexecRoutes(*httpPort)
		servers.Go(func() error {
			return c.serveHTTP(ctx, onPort(*httpPort), *files, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if *override != "" {
					r.URL = fixed
				}
				printf(c.Stderr, "%s %s\n", r.Method, r.URL)
				routes.ServeHTTP(w, r)
			}))
		})
		return servers.Wait()
	}
}

func (c call) answerDatagram(request string, from net.Addr) string {
	command, argument, _ := strings.Cut(strings.TrimSpace(request), " ")
	return map[string]string{"hostname": c.hostname(), "echo": argument, "envvar": c.Getenv(argument), "clientip": from.String()}[strings.ToLower(command)]
}

// number returns a query parameter, or usual if that is not a positive number.
func number(r *http.Request, name string, usual int) int {
	if n, err := strconv.Atoi(r.FormValue(name)); err == nil && n > 0 {
		return n
	}
	return usual
}

func (c call) netexecRoutes(port int) http.Handler {
	mux := http.NewServeMux()
	for path, text := range map[string]func(r *http.Request) string{
		"/":           func(*http.Request) string { return "NOW: " + c.Now().String() },
		"/healthz":    func(*http.Request) string { return "" },
		"/hostname":   func(*http.Request) string { return c.hostname() },
		"/hostName":   func(*http.Request) string { return c.hostname() },
		"/clientip":   func(r *http.Request) string { return r.RemoteAddr },
		"/serverport": func(*http.Request) string { return strconv.Itoa(port) },
		"/echo":       func(r *http.Request) string { return r.FormValue("msg") },
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(number(r, "code", http.StatusOK))
			printf(w, "%s", text(r))
		})
	}
	mux.HandleFunc("/envvar", func(w http.ResponseWriter, r *http.Request) {
		if value, set := c.LookupEnv(r.FormValue("var")); set {
			printf(w, "%s", value)
		} else {
			http.Error(w, "no such variable", http.StatusInternalServerError)
		}
	})
	mux.HandleFunc("/redirect", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.FormValue("location"), number(r, "code", http.StatusFound))
	})
	mux.HandleFunc("/dial", c.dialFor)
	mux.HandleFunc("/shell", c.shellFor)
	return mux
}

func statusOf(err error) int {
	if err != nil {
		return http.StatusExpectationFailed
	}
	return http.StatusOK
}

func (c call) shellFor(w http.ResponseWriter, r *http.Request) {
	var (
		output strings.Builder
		result struct {
			Output string `json:"output,omitempty"`
			Error  string `json:"error,omitempty"`
		}
	)
	err := c.Exec(r.Context(), program.Process{Args: []string{"sh", "-c", "exec 2>&1; " + cmp.Or(r.FormValue("shellCommand"), r.FormValue("cmd"))}, Stdout: &output})
	if result.Output = output.String(); err != nil {
		result.Error = err.Error()
	}
	writeJSON(w, statusOf(err), result)
}

func (c call) dialFor(w http.ResponseWriter, r *http.Request) {
	var result struct {
		Responses []string `json:"responses,omitempty"`
		Errors    []string `json:"errors,omitempty"`
	}
	address, request := net.JoinHostPort(r.FormValue("host"), r.FormValue("port")), r.FormValue("request")
	ask := map[string]func(ctx context.Context, address, request string) (string, error){"": c.get, "http": c.get, "udp": c.askUDP}[strings.ToLower(r.FormValue("protocol"))]
	if ask == nil || request == "" {
		http.Error(w, "give a request, and the protocol http or udp", http.StatusBadRequest)
		return
	}
	var err error
	for range number(r, "tries", 1) {
		var answer string
		if answer, err = ask(r.Context(), address, request); err != nil {
			result.Errors = append(result.Errors, err.Error())
		} else {
			result.Responses = append(result.Responses, answer)
		}
	}
	writeJSON(w, statusOf(err), result)
}

const askTimeout = 5 * time.Second

func (c call) get(ctx context.Context, address, path string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/"+path, nil)
	if err != nil {
		return "", err
	}
	response, err := c.HTTPClient().Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func (c call) askUDP(ctx context.Context, address, request string) (string, error) {
	conn, err := c.Dial(ctx, "udp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, request); err != nil {
		return "", err
	} else if err := conn.SetReadDeadline(time.Now().Add(askTimeout)); err != nil {
		return "", err
	}
	answer := make([]byte, 1<<16)
	n, err := conn.Read(answer)
	return string(answer[:n]), err
}
