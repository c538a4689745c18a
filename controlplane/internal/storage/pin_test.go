package storage

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAListInProgressHoldsCompactionBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var h history
		h.pin(7)
		if got := h.unpinned(100); got != 7 {
			t.Errorf("compaction goes up to %d while revision 7 is being paged through", got)
		}
		time.Sleep(pageMargin + time.Second)
		if got := h.unpinned(100); got != 100 {
			t.Errorf("compaction goes up to %d after the list was given up", got)
		}
	})
}
