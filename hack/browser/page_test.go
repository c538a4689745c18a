package browser

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestFromAProblemToItsNodes(t *testing.T) {
	h := newHome(t)
	h.up("-f", "testdata/cluster.yaml")
	page := open(t, h.ui())

	page.see(".problem", "no node has the label disk=ssd")
	page.see(".fixes .command", "kubectl label")
	page.click("a", "zone-0 is lost")
	page.see(".panel", "Would not fit")
	page.click("a", "Show on the map")
	page.see(".legend", "3 nodes")
	page.see(".card.cause", "disk=ssd")

	page.await("history.back() ?? true")
	page.see(".panel", "deployment/web")
	page.await("history.forward() ?? true")
	page.see(".legend", "3 nodes")
	page.do(chromedp.Reload())
	page.see(".panel", "picky")

	page.do(chromedp.KeyEvent(kb.Escape))
	page.miss(".panel", "")
	page.await(`!document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "/", bubbles: true, cancelable: true}))`)
	page.do(chromedp.KeyEvent("node-1"))
	page.see(".toolbar", "1 of 3 nodes")
	page.do(chromedp.KeyEvent("x"))
	page.click("a", "Clear the filter")
	page.see(".card", "20 of 32")

	page.do(chromedp.EmulateViewport(380, 700))
	page.click(".card a", "node-2")
	page.see(".panel", "20 of 32")
	page.await("document.documentElement.scrollWidth <= 380")
}

func TestVictimsAreMarked(t *testing.T) {
	h := newHome(t)
	h.up("-f", "testdata/urgent.yaml")
	page := open(t, h.ui()+"#/nodes")
	page.click(".pending a", "urgent")
	page.await(`document.querySelector(".cell.victim")?.title.startsWith("default/victim")`)
}

func TestThePageFollowsTheCluster(t *testing.T) {
	h := newHome(t)
	h.up()
	page := open(t, h.ui())
	page.see(".toolbar", "3 nodes")
	h.minicp("node", "add", "--pool", "gpu", "--capacity", "nvidia.com/gpu=8")
	page.see("option", "nvidia.com/gpu")

	h.minicp("delete")
	page.see(".lost", "Not connected")
	h.up("--nodes", "5")
	page.see(".toolbar", "5 nodes")
	page.miss(".lost", "")
}

func TestAWriteShowsItsAuthorDiffAndCause(t *testing.T) {
	h := newHome(t)
	h.up("-f", "testdata/cluster.yaml")
	file, saved := filepath.Join(h.dir, "timeline.html"), filepath.Join(h.dir, "history.json")
	if err := os.WriteFile(saved, []byte(h.minicp("history", "-o", "json")), 0o600); err != nil {
		t.Fatal(err)
	}
	h.minicp("history", "--from", saved, "--html", file)
	if content, err := os.ReadFile(file); err != nil || strings.Contains(string(content), "hunter2") || strings.Contains(string(content), "aHVudGVyMg") {
		t.Errorf("the file has a Secret's value, or cannot be read: %v", err)
	}
	page := open(t, "about:blank")
	for _, address := range []string{h.ui(), "file://" + file} {
		page.do(chromedp.Navigate(address + "#/timeline?label=app%3Dweb"))
		page.see(".lane.root", "deployments/web")
		page.see(".span", "3/3 ready")
		page.miss(".lane", "picky")
		page.click(".lane .label", "pods/web-")
		page.click(".panel a", "binding")
		page.see(".write", "system:kube-scheduler")
		page.see(".diff", "spec.nodeName")
		page.click(".write a", "A write of pods")
		page.see(".write", "replicaset-controller")
	}
}

func TestTextStaysText(t *testing.T) {
	h := newHome(t)
	h.up("-f", "testdata/cluster.yaml")
	page := open(t, h.ui()+"#/nodes?pod=default/markup")
	for _, tab := range []string{"Logs", "YAML"} {
		page.click(".tabs a", tab)
		page.see("pre", "<img src=x")
		page.await(`!document.querySelector("img") && !document.body.textContent.includes("hunter2")`)
	}
	page.click(".tabs a", "Events")
	page.see(".events", "Scheduled")
}

func TestADumpHasNoTimeline(t *testing.T) {
	h := newHome(t)
	h.up("-f", "testdata/cluster.yaml")
	dump := filepath.Join(h.dir, "dump.yaml")
	if err := os.WriteFile(dump, []byte(h.minicp("dump")), 0o600); err != nil {
		t.Fatal(err)
	}
	h.minicp("down")
	page := open(t, h.ui("--from", dump))
	page.see(".problem", "disk=ssd")
	page.do(chromedp.KeyEvent("1"))
	page.see(".cell", "we")
	page.do(chromedp.KeyEvent("3"))
	page.see(".empty", "This is a dump")
}
