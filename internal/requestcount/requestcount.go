// Package requestcount counts the API requests of each client on demand, and defines how a cluster serves the counts.
package requestcount

import (
	"cmp"
	"path"
	"slices"
	"sync"
	"sync/atomic"
)

// Path is a non-resource URL. A POST starts a recording and returns its ID. A GET of Path/ID returns its Counts so far,
// and a DELETE ends it too.
const Path = "/minicp/requests"

const (
	// A further recording ends the oldest, which a client may have abandoned.
	maxRecordings = 4
	// Past these, a recording counts no new rows, and no writes to new objects by name.
	maxRows    = 10_000
	maxObjects = 2_000_000
)

// Client is who sent a request.
type Client struct {
	// Name is the program in the User-Agent, or the name of a built-in component.
	Name string `json:"client"`
	// User is empty for a built-in component.
	User string `json:"user,omitempty"`
}

// Request is one request to count.
type Request struct {
	Client
	// Resource is as in "deployments.apps".
	Verb, Resource, Subresource string
	Namespace, ObjectName       string
	Failed                      bool
}

// Counts are a recording's results, the largest first.
type Counts struct {
	Requests []Requests `json:"requests"`
	Writes   []Writes   `json:"writes,omitempty"`
}

// Requests counts the requests of one client, verb and resource.
type Requests struct {
	Client
	Verb string `json:"verb"`
	// Resource includes any subresource, as in "deployments.apps/status".
	Resource string `json:"resource"`
	Count    int    `json:"count"`
	// Failed counts those that were answered with an error, such as a conflict.
	Failed int `json:"failed"`
}

// Writes counts what one client wrote, or tried to write, to the objects of one resource and to their subresources.
type Writes struct {
	Client
	Resource string `json:"resource"`
	Count    int    `json:"count"`
	Objects  int    `json:"objects"`
	// Most is the number of writes to the Busiest object.
	Most    int    `json:"most"`
	Busiest string `json:"busiest"`
}

// IsWrite reports whether a verb changes objects.
func IsWrite(verb string) bool { return verb != "get" && verb != "list" && verb != "watch" }

type (
	requestKey struct {
		Client
		verb, resource, subresource string
	}
	writeKey struct {
		Client
		resource string
	}
	objectKey struct{ namespace, name string }
	tally     struct{ count, failed int }
)

type recording struct {
	id       int
	requests map[requestKey]tally
	writes   map[writeKey]map[objectKey]int
	objects  int
}

// Counter holds a cluster's recordings. The zero value has none.
type Counter struct {
	on         atomic.Bool
	mu         sync.Mutex
	recordings []*recording
	lastID     int
}

// On reports whether any recording is running. Callers build a Request only then.
func (c *Counter) On() bool { return c.on.Load() }

// Start starts a recording.
func (c *Counter) Start() (id int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.recordings) == maxRecordings {
		c.recordings = slices.Delete(c.recordings, 0, 1)
	}
	c.lastID++
	c.recordings = append(c.recordings, &recording{id: c.lastID, requests: map[requestKey]tally{}, writes: map[writeKey]map[objectKey]int{}})
	c.on.Store(true)
	return c.lastID
}

// Stop ends a recording.
func (c *Counter) Stop(id int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recordings = slices.DeleteFunc(c.recordings, func(r *recording) bool { return r.id == id })
	c.on.Store(len(c.recordings) > 0)
}

// Add counts a request in every recording.
func (c *Counter) Add(request Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.recordings {
		r.add(request)
	}
}

func (r *recording) add(request Request) {
	key := requestKey{request.Client, request.Verb, request.Resource, request.Subresource}
	t, known := r.requests[key]
	if !known && len(r.requests) == maxRows {
		return
	}
	t.count++
	if request.Failed {
		t.failed++
	}
	r.requests[key] = t
	if !IsWrite(request.Verb) || request.ObjectName == "" {
		return
	}
	writer, object := writeKey{request.Client, request.Resource}, objectKey{request.Namespace, request.ObjectName}
	objects := r.writes[writer]
	if objects[object] == 0 {
		if r.objects == maxObjects {
			return
		}
		r.objects++
	}
	if objects == nil {
		objects = map[objectKey]int{}
		r.writes[writer] = objects
	}
	objects[object]++
}

// Counts returns a recording's results so far, and false if there is no such recording.
func (c *Counter) Counts(id int) (counts Counts, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.recordings, func(r *recording) bool { return r.id == id })
	if i < 0 {
		return counts, false
	}
	for key, t := range c.recordings[i].requests {
		counts.Requests = append(counts.Requests, Requests{key.Client, key.verb, path.Join(key.resource, key.subresource), t.count, t.failed})
	}
	for key, objects := range c.recordings[i].writes {
		w := Writes{Client: key.Client, Resource: key.resource, Objects: len(objects)}
		for object, count := range objects {
			w.Count += count
			if count < w.Most {
				continue
			}
			if name := path.Join(object.namespace, object.name); count > w.Most || name < w.Busiest {
				w.Most, w.Busiest = count, name
			}
		}
		counts.Writes = append(counts.Writes, w)
	}
	counts.Sort()
	return counts, true
}

// Sort puts the largest counts first.
func (c Counts) Sort() {
	slices.SortFunc(c.Requests, func(a, b Requests) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Name, b.Name), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Verb, b.Verb))
	})
	slices.SortFunc(c.Writes, func(a, b Writes) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Name, b.Name), cmp.Compare(a.Resource, b.Resource))
	})
}
