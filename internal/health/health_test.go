package health

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestCheck(t *testing.T) {
	for name, test := range map[string]struct {
		act  func(*testing.T, *Monitor, *Worker)
		want string
	}{
		"idle":  {act: func(*testing.T, *Monitor, *Worker) {}},
		"stuck": {func(_ *testing.T, _ *Monitor, w *Worker) { w.Begin() }, "scheduler has been stuck for "},
		"died":  {func(_ *testing.T, m *Monitor, _ *Worker) { m.Died("kubelet") }, "kubelet has died"},
		"waiting for a server": {act: func(t *testing.T, _ *Monitor, w *Worker) {
			w.Begin()
			Pause(w.Context(t.Context()))
		}},
		"just answered by a server": {act: func(t *testing.T, _ *Monitor, w *Worker) {
			w.Begin()
			time.AfterFunc(time.Minute-time.Millisecond, Pause(w.Context(t.Context())))
		}},
		"woken from suspension": {act: func(_ *testing.T, _ *Monitor, w *Worker) {
			w.Begin()
			time.AfterFunc(time.Minute+confirmAfter/2, w.End)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var m Monitor
				test.act(t, &m, m.NewWorker("scheduler"))
				time.Sleep(time.Minute)
				if err := m.Check(); (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
					t.Errorf("got %v, want %q", err, test.want)
				}
			})
		})
	}
}
