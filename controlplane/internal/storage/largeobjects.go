package storage

import (
	"bytes"
	"io"
	goruntime "runtime"
	"sync"
	"weak"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// largeObjectBytes is the stored size from which watches share an object's decoded and
// encoded forms. Otherwise each watch would keep buffers of three times that size.
const largeObjectBytes = 32 << 10

// largeObjects holds a store's large objects for as long as any watch refers to them.
type largeObjects struct {
	mu   sync.Mutex
	held map[largeKey]weak.Pointer[largeObject]
}

// largeKey names a stored version, and the resourceVersion that it is sent with. The two differ for a deletion.
type largeKey struct {
	key          string
	stored, sent int64
}

// largeObject is decoded once, and encoded once for each media type.
type largeObject struct {
	decoded func() (runtime.Object, error)

	mu      sync.Mutex
	encoded map[runtime.Identifier][]byte
}

func (l *largeObjects) get(key largeKey, decode func() (runtime.Object, error)) *largeObject {
	l.mu.Lock()
	defer l.mu.Unlock()
	obj := l.held[key].Value()
	if obj == nil {
		obj = &largeObject{decoded: sync.OnceValues(decode), encoded: map[runtime.Identifier][]byte{}}
		l.held[key] = weak.Make(obj)
		goruntime.AddCleanup(obj, l.forget, key)
	}
	return obj
}

func (l *largeObjects) forget(key largeKey) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held[key].Value() == nil {
		delete(l.held, key)
	}
}

// largeEvent is one watch's use of a largeObject, as the API server's watch handler takes it.
type largeEvent struct {
	shared *largeObject
	object runtime.Object
	// taken tells the watch that the event has left its channel.
	taken func()
}

var _ runtime.CacheableObject = largeEvent{}

func (e largeEvent) CacheEncode(id runtime.Identifier, encode func(runtime.Object, io.Writer) error, w io.Writer) error {
	e.taken()
	data, err := e.encoding(id, encode)
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

func (e largeEvent) encoding(id runtime.Identifier, encode func(runtime.Object, io.Writer) error) ([]byte, error) {
	e.shared.mu.Lock()
	defer e.shared.mu.Unlock()
	if e.shared.encoded[id] == nil {
		var buffer bytes.Buffer
		if err := encode(e.GetObject(), &buffer); err != nil {
			return nil, err
		}
		e.shared.encoded[id] = buffer.Bytes()
	}
	return e.shared.encoded[id], nil
}

func (e largeEvent) GetObject() runtime.Object {
	e.taken()
	return e.object.DeepCopyObject()
}

func (e largeEvent) DeepCopyObject() runtime.Object { return e.GetObject() }

func (largeEvent) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// selectAt is selectObject for a watch, which sends the object with the given resourceVersion.
func (w *watcher) selectAt(v version, revision int64) (runtime.Object, error) {
	if len(v.stored.GetValue()) < largeObjectBytes {
		obj, err := w.selectObject(v)
		if obj != nil && revision != v.stored.ModRevision {
			err = w.store.Versioner().UpdateObject(obj, uint64(revision))
		}
		return obj, err
	}
	if v.object != nil && !w.mayMatch(v.object) {
		return nil, nil
	}
	s := w.store
	shared := s.large.get(largeKey{string(v.stored.Key), v.stored.ModRevision, revision}, func() (runtime.Object, error) {
		obj, err := s.decode(v)
		if err != nil {
			return nil, err
		}
		return obj, s.Versioner().UpdateObject(obj, uint64(revision))
	})
	obj, err := shared.decoded()
	if err != nil {
		return nil, err
	}
	if matches, err := w.predicate.Matches(obj); !matches || err != nil {
		return nil, err
	}
	return largeEvent{shared, obj, sync.OnceFunc(func() { <-w.largeQueued })}, nil
}
