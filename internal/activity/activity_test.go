package activity

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestYieldWaitsOnlyForOtherWork(t *testing.T) {
	const limit = time.Minute
	for name, c := range map[string]struct {
		other func(*Counter) // what a second piece of work does after a second
		want  time.Duration
	}{
		"alone":         {nil, 0},
		"other ends":    {(*Counter).End, time.Second},
		"other yields":  {func(a *Counter) { a.Yield(limit, a.End) }, time.Second},
		"other goes on": {func(*Counter) {}, limit},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var a Counter
				a.Begin()
				if c.other != nil {
					a.Begin()
					time.AfterFunc(time.Second, func() { c.other(&a) })
				}
				start, resumed := time.Now(), make(chan struct{})
				a.Yield(limit, func() { close(resumed) })
				<-resumed
				if waited := time.Since(start); waited != c.want {
					t.Errorf("resumed after %s, want %s", waited, c.want)
				}
			})
		})
	}
}
