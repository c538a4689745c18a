package browser

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// BenchmarkFirstPaint opens the map of 1,000 nodes and 30,000 pods. Run it with -benchtime 5x.
func BenchmarkFirstPaint(b *testing.B) {
	h := newHome(b)
	var manifests []byte
	for i := range 100 {
		manifests = fmt.Appendf(manifests, "---\n"+`{apiVersion: apps/v1, kind: Deployment, metadata: {name: app-%d}, spec: {replicas: 300, selector: {matchLabels: {app: a%[1]d}},
  template: {metadata: {labels: {app: a%[1]d}}, spec: {containers: [{name: c, image: nginx, resources: {requests: {cpu: 500m}}}]}}}}`+"\n", i)
	}
	file := filepath.Join(h.dir, "apps.yaml")
	if err := os.WriteFile(file, manifests, 0o600); err != nil {
		b.Fatal(err)
	}
	h.up("--ephemeral", "--nodes", "1000", "-f", file)
	page := open(b, "about:blank")
	paint := func(address string) {
		page.do(chromedp.Navigate("about:blank"), chromedp.Navigate(address+"#/nodes"))
		page.see(".toolbar", "1,000 nodes, 30,000 pods")
		page.see(".cell", "ap")
	}
	launched := time.Now()
	address := h.ui()
	paint(address)
	first := time.Since(launched)
	for b.Loop() {
		paint(address)
	}
	b.ReportMetric(first.Seconds(), "s/launch")
}
