package browser

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

var binary = flag.String("minicp", "../../bin/minicp", "the program to test")

// home is a user's machine, with its own kubeconfig and clusters.
type home struct {
	tb  testing.TB
	dir string
}

func newHome(tb testing.TB) home { return home{tb, tb.TempDir()} }

func (h home) command(args ...string) *exec.Cmd {
	command := exec.Command(*binary, args...)
	command.Env = append(os.Environ(), "HOME="+h.dir, "XDG_STATE_HOME="+h.dir, "KUBECONFIG="+filepath.Join(h.dir, "kubeconfig"))
	return command
}

func (h home) minicp(args ...string) string {
	h.tb.Helper()
	var stderr strings.Builder
	command := h.command(args...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		h.tb.Fatalf("minicp %s: %v\n%s", args, err, &stderr)
	}
	return string(output)
}

func (h home) up(args ...string) {
	h.tb.Helper()
	h.tb.Cleanup(func() { h.minicp("delete") })
	h.minicp(append([]string{"up", "--detach"}, args...)...)
	h.minicp("settle")
}

// ui starts minicp ui, and returns the page's address.
func (h home) ui(args ...string) string {
	h.tb.Helper()
	command := h.command(append([]string{"ui", "--no-open"}, args...)...)
	command.Stderr = os.Stderr
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		h.tb.Fatal(err)
	}
	h.tb.Cleanup(func() {
		_ = command.Process.Signal(os.Interrupt)
		if err := command.Wait(); err != nil {
			h.tb.Errorf("minicp ui: %v", err)
		}
	})
	line, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		h.tb.Fatal(err)
	}
	words := strings.Fields(line)
	return words[len(words)-1]
}

// tab is a page in a browser of its own.
type tab struct {
	tb  testing.TB
	ctx context.Context
}

// open fails the test at its end if the page has thrown an exception or broken its content security policy.
func open(tb testing.TB, address string) tab {
	tb.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.NoSandbox, chromedp.DisableGPU, chromedp.WindowSize(1400, 900),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	tb.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t := tab{tb, ctx}
	t.do(chromedp.Navigate("about:blank"))
	messages, ended := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(ended)
		for message, err := range messages {
			if text := fmt.Sprint(message); err == nil && !strings.Contains(text, "Failed to load resource") {
				tb.Errorf("the console says: %s", text)
			}
		}
	}()
	tb.Cleanup(func() {
		closeTab()
		<-ended
	})
	t.do(chromedp.Navigate(address))
	return t
}

func (t tab) do(actions ...chromedp.Action[chromedp.Void]) {
	t.tb.Helper()
	if err := chromedp.Do(t.ctx, actions...); err != nil {
		t.tb.Fatal(err)
	}
}

// await waits until an expression holds. chromedp.Poll will not do: just after a navigation, it can address the previous document.
func (t tab) await(expression string) {
	t.tb.Helper()
	ctx, cancel := context.WithTimeout(t.ctx, 45*time.Second)
	defer cancel()
	script := "(async () => { while (!(" + expression + ")) await new Promise(requestAnimationFrame); return true })()"
	if _, err := chromedp.Run(ctx, chromedp.Evaluate[bool](script, chromedp.EvalAwaitPromise)); err != nil {
		text, _ := chromedp.Run(t.ctx, chromedp.Evaluate[string]("location.hash + '\\n' + document.body.innerText"))
		t.tb.Fatalf("waiting for %s: %v\n%s", expression, err, text)
	}
}

// find is an expression for the first element that matches a selector and has some text.
func find(selector, text string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].find((e) => e.textContent.includes(%q))", selector, text)
}

func (t tab) see(selector, text string) {
	t.tb.Helper()
	t.await(find(selector, text))
}

func (t tab) miss(selector, text string) {
	t.tb.Helper()
	t.await("!" + find(selector, text))
}

func (t tab) click(selector, text string) {
	t.tb.Helper()
	t.await(find(selector, text) + "?.dispatchEvent(new MouseEvent('click', {bubbles: true, cancelable: true}))")
}
