package recorder

import (
	"k8s.io/apimachinery/pkg/types"
)

const (
	// maxBytes bounds the waiting events. A pod's event takes some 400 bytes, so this holds those of 10,000 pods with
	// four containers each. Warnings may use warningBytes more.
	maxBytes     = 64 << 20
	warningBytes = 16 << 20
	// A warning overtakes normal events only if more than shortBacklog are waiting. Otherwise a pod's events stay in
	// order.
	shortBacklog = 256
)

// entry is an event that waits to be written.
type entry struct {
	component string
	about     types.UID
	warning   bool
	// data is the Event as protobuf, which is small and holds on to no other object. It is nil once popped.
	data []byte
}

// queue is a FIFO of events, with a second one for urgent warnings.
type queue struct {
	urgent, normal []*entry
	bytes          int
}

// push reports whether there was room for e.
func (q *queue) push(e *entry) bool {
	limit, fifo := maxBytes, &q.normal
	if e.warning {
		limit += warningBytes
		if len(q.normal) > shortBacklog {
			fifo = &q.urgent
		}
	}
	if q.bytes+len(e.data) > limit {
		return false
	}
	q.bytes += len(e.data)
	*fifo = append(*fifo, e)
	return true
}

// replace gives e the data of a later occurrence, and reports whether e was still waiting.
func (q *queue) replace(e *entry, data []byte) bool {
	if e.data == nil {
		return false
	}
	q.bytes += len(data) - len(e.data)
	e.data = data
	return true
}

// pop removes up to n events.
func (q *queue) pop(n int) (batch []entry) {
	for _, fifo := range [...]*[]*entry{&q.urgent, &q.normal} {
		for len(batch) < n && len(*fifo) > 0 {
			e := (*fifo)[0]
			(*fifo)[0], *fifo = nil, (*fifo)[1:]
			batch = append(batch, *e)
			q.bytes -= len(e.data)
			e.data = nil
		}
		if len(*fifo) == 0 {
			*fifo = nil
		}
	}
	return batch
}
