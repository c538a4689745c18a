package storage

import (
	"bytes"
	"io"
	goruntime "runtime"
	"strings"
	"sync"
	"weak"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// largeObjectBytes is the stored size from which a watch queues only one object, and shares
// it even if it is the only watch. Otherwise it would keep buffers of three times that size.
const largeObjectBytes = 32 << 10

// sharedObjects holds the objects that a store's watches send, for as long as any of them refers to one.
type sharedObjects struct {
	mu   sync.Mutex
	held map[sharedKey]weak.Pointer[sharedObject]
}

// sharedKey names a stored version, and the resourceVersion that it is sent with. The two differ for a deletion.
type sharedKey struct {
	key          string
	stored, sent int64
}

func (l *sharedObjects) get(s *store, v version, revision int64) *sharedObject {
	key := sharedKey{string(v.stored.Key), v.stored.ModRevision, revision}
	l.mu.Lock()
	defer l.mu.Unlock()
	obj := l.held[key].Value()
	if obj == nil {
		obj = &sharedObject{
			decoded: sync.OnceValues(func() (runtime.Object, error) { return s.objectAt(v, revision) }),
			large:   len(v.stored.Value) >= largeObjectBytes,
		}
		if l.held == nil {
			l.held = map[sharedKey]weak.Pointer[sharedObject]{}
		}
		l.held[key] = weak.Make(obj)
		goruntime.AddCleanup(obj, l.forget, key)
	}
	return obj
}

// drop makes the next watch try again, after a conversion has failed.
func (l *sharedObjects) drop(v version, revision int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.held, sharedKey{string(v.stored.Key), v.stored.ModRevision, revision})
}

func (l *sharedObjects) forget(key sharedKey) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held[key].Value() == nil {
		delete(l.held, key)
	}
}

// sharedObject is decoded once, and encoded once for each API version and media type.
type sharedObject struct {
	decoded func() (runtime.Object, error)
	large   bool

	mu        sync.Mutex
	encodings []encoding
}

type encoding struct {
	id   runtime.Identifier
	data []byte
}

var _ runtime.CacheableObject = &sharedObject{}

func (o *sharedObject) CacheEncode(id runtime.Identifier, encode func(runtime.Object, io.Writer) error, w io.Writer) error {
	// A table row shows the object's age, and its encoder has to run to learn that it has sent the headers.
	if !o.large && strings.Contains(string(id), "Kind=Table") {
		return encode(o.GetObject(), w)
	}
	data, err := o.encoded(id, encode)
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

func (o *sharedObject) encoded(id runtime.Identifier, encode func(runtime.Object, io.Writer) error) ([]byte, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, known := range o.encodings {
		if known.id == id {
			return known.data, nil
		}
	}
	var buffer bytes.Buffer
	if err := encode(o.GetObject(), &buffer); err != nil {
		return nil, err
	}
	o.encodings = append(o.encodings, encoding{id, buffer.Bytes()})
	return buffer.Bytes(), nil
}

func (o *sharedObject) GetObject() runtime.Object {
	// An object is sent only if it has been decoded.
	obj, _ := o.decoded()
	return shallowCopy(obj)
}

func (o *sharedObject) DeepCopyObject() runtime.Object { return o.GetObject().DeepCopyObject() }

func (*sharedObject) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// largeEvent is one watch's use of a large object.
type largeEvent struct {
	*sharedObject
	// taken tells the watch that the event has left its channel.
	taken func()
}

func (e largeEvent) CacheEncode(id runtime.Identifier, encode func(runtime.Object, io.Writer) error, w io.Writer) error {
	e.taken()
	return e.sharedObject.CacheEncode(id, encode, w)
}

func (e largeEvent) GetObject() runtime.Object {
	e.taken()
	return e.sharedObject.GetObject()
}

// objectAt returns a shallow copy of a version's object, with the given resourceVersion.
func (s *store) objectAt(v version, revision int64) (runtime.Object, error) {
	obj, err := s.object(v)
	if err != nil {
		return nil, err
	}
	obj = shallowCopy(obj)
	if revision != v.stored.ModRevision {
		err = s.Versioner().UpdateObject(obj, uint64(revision))
	}
	return obj, err
}

// selectAt is selectObject for a watch, which sends the object with the given resourceVersion.
func (w *watcher) selectAt(v version, revision int64) (sent runtime.Object, err error) {
	if !w.mayMatch(v) {
		return nil, nil
	}
	var obj runtime.Object
	if s := w.store; len(v.stored.Value) < largeObjectBytes && s.cache.journal.subscriptions.count.Load() == 1 {
		obj, err = s.objectAt(v, revision)
		sent = obj
	} else {
		shared := s.shared.get(s, v, revision)
		if obj, err = shared.decoded(); err != nil {
			s.shared.drop(v, revision)
		}
		sent = shared
		if shared.large {
			sent = largeEvent{shared, sync.OnceFunc(func() { <-w.largeQueued })}
		}
	}
	if err != nil {
		return nil, err
	}
	if matches, err := w.predicate.Matches(obj); !matches || err != nil {
		return nil, err
	}
	return sent, nil
}
