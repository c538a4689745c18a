// Package history records a cluster's writes and rejected requests, in bounded memory.
//
// Recording keeps only references to an object's stored bytes before and after a write. They are decoded and
// compared when somebody asks. A Secret is compared at once instead, so that its values are never kept.
package history

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/controlplane/internal/storage"
	"github.com/minicp-dev/minicp/internal/cause"
)

// The bounds of the main log. Leases and Events have smaller logs of their own, so that they push nothing else out.
const (
	maxEntries = 20_000
	maxBytes   = 16 << 20
	maxLeases  = 200
	maxEvents  = 2_000
)

// Recorder is one cluster's history. A nil Recorder records nothing.
type Recorder struct {
	mu                   sync.Mutex
	main, leases, events log
	last                 int64
	lastWrite            time.Time     // in wall time, of the main log's latest entry
	changed              chan struct{} // created on demand, closed at the next entry
	usage                map[string]sets.Set[access]
}

// ErrOff is the answer to a question about a history that is switched off.
var ErrOff = errors.New("the cluster keeps no history: start it without --no-history (Config.NoHistory in Go)")

// New returns an empty history.
func New() *Recorder {
	return &Recorder{main: log{limit: maxEntries}, leases: log{limit: maxLeases}, events: log{limit: maxEvents}, usage: map[string]sets.Set[access]{}}
}

// entry never changes once it is in a log.
type entry struct {
	sequence, revision, cause int64
	time                      time.Time
	user, verb                string
	object                    control.Object
	code                      int32
	before, after             []byte
	// secret replaces before and after for a Secret.
	secret *decoded
}

type log struct {
	entries      []*entry
	limit, bytes int
	// dropped is the sequence of the latest entry that was pushed out.
	dropped int64
}

func (l *log) add(e *entry) {
	l.entries, l.bytes = append(l.entries, e), l.bytes+len(e.before)+len(e.after)
	for len(l.entries) > l.limit || l.bytes > maxBytes {
		oldest := l.entries[0]
		l.entries[0] = nil
		l.entries, l.bytes, l.dropped = l.entries[1:], l.bytes-len(oldest.before)-len(oldest.after), oldest.sequence
	}
}

func (r *Recorder) add(e *entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last++
	e.sequence = r.last
	switch e.object.Resource {
	case "leases.coordination.k8s.io":
		r.leases.add(e)
	case "events", "events.events.k8s.io":
		r.events.add(e)
	default:
		r.main.add(e)
		r.lastWrite = time.Now()
	}
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
}

// Last returns the sequence of the latest entry, and a channel that is closed at the next.
func (r *Recorder) Last() (sequence int64, next <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.changed == nil {
		r.changed = make(chan struct{})
	}
	return r.last, r.changed
}

// LastWrite returns the wall time of the latest entry that is not about a Lease or an Event.
func (r *Recorder) LastWrite() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lastWrite
}

// RecordStored records a change that the request in ctx has made.
func (r *Recorder) RecordStored(ctx context.Context, s storage.Write) {
	e := &entry{
		time: s.Time, revision: s.Revision, cause: cause.From(ctx), user: user.APIServerUser, verb: "update", before: s.Before, after: s.After,
		object: control.Object{Resource: s.Resource.String(), Namespace: s.Key.Namespace, Name: s.Key.Name},
	}
	if who, ok := request.UserFrom(ctx); ok {
		e.user = who.GetName()
	}
	// A request can also write other objects, as a Service's creation does an IPAddress.
	if info, ok := request.RequestInfoFrom(ctx); ok && info.Resource == s.Resource.Resource {
		e.verb, e.object.Subresource = info.Verb, info.Subresource
	} else if s.Before == nil {
		e.verb = "create"
	} else if s.After == nil {
		e.verb = "delete"
	}
	if e.object.Subresource == "binding" && e.cause == 0 {
		// The scheduler has no work queue of keys. It reacts to the pod itself.
		e.cause = s.Replaces
	}
	if stored, ok := ctx.Value(storedKey{}).(*atomic.Bool); ok {
		stored.Store(true)
	}
	if e.object.Resource == "secrets" {
		e.secret = new(e.decode())
		e.before, e.after = nil, nil
	}
	r.add(e)
}

// RecordRequest records a request that stored nothing: one that was rejected with a status code, or else changed nothing.
func (r *Recorder) RecordRequest(ctx context.Context, now time.Time, who user.Info, info *request.RequestInfo, code int) {
	if r == nil {
		return
	}
	resource := schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}
	object := control.Object{Resource: resource.String(), Subresource: info.Subresource, Namespace: info.Namespace, Name: info.Name}
	if object.Resource == "namespaces" {
		object.Namespace = ""
	}
	// A client chooses these, at any length, before it is authorized.
	for _, part := range []*string{&object.Resource, &object.Subresource, &object.Namespace, &object.Name} {
		*part = strings.Clone(cut(*part, 320))
	}
	r.add(&entry{time: now, cause: cause.From(ctx), user: who.GetName(), verb: info.Verb, object: object, code: int32(code)})
}
