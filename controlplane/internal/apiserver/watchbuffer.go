package apiserver

import (
	"bufio"
	"net/http"
	"sync"

	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/endpoints/responsewriter"
)

var watchBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

// bufferWatches joins the events of a watch that is behind into large writes. HTTP/2's own buffer holds about one pod, and
// hands each write to two other goroutines, so on busy CPUs a watch would fall further behind. The library flushes once no event waits.
func bufferWatches(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if info, _ := request.RequestInfoFrom(r.Context()); info.Verb != "watch" || r.ProtoMajor != 2 {
			next.ServeHTTP(w, r)
			return
		}
		buffered := &bufferedResponse{ResponseWriter: w}
		defer buffered.drain()
		next.ServeHTTP(responsewriter.WrapForHTTP1Or2(buffered), r)
	})
}

// bufferedResponse has a buffer only from a write to the next flush, so an idle watch has none.
type bufferedResponse struct {
	http.ResponseWriter
	buffer *bufio.Writer
}

func (b *bufferedResponse) Unwrap() http.ResponseWriter { return b.ResponseWriter }

func (b *bufferedResponse) Write(data []byte) (int, error) {
	if b.buffer == nil {
		b.buffer = watchBuffers.Get().(*bufio.Writer)
		b.buffer.Reset(b.ResponseWriter)
	}
	return b.buffer.Write(data)
}

func (b *bufferedResponse) Flush() {
	b.drain()
	b.ResponseWriter.(http.Flusher).Flush()
}

func (b *bufferedResponse) drain() {
	if b.buffer == nil {
		return
	}
	// This fails only if the stream has closed, which also ends the request.
	_ = b.buffer.Flush()
	b.buffer.Reset(nil)
	watchBuffers.Put(b.buffer)
	b.buffer = nil
}
