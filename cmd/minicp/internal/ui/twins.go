package ui

import (
	"cmp"
	"sync"
	"time"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/twin"
	"github.com/minicp-dev/minicp/internal/lazy"
)

// A live cluster is read again for a new twin after it has changed, and at times in any case, since the mirror follows only
// a few kinds. Between two reads it gets a rest of restFactor times what the last one took.
const (
	minTwinAge, maxTwinAge = time.Second, 15 * time.Second
	restFactor             = 8
)

// snapshot is a twin with the answers that it has given.
type snapshot struct {
	*twin.Twin
	taken   time.Time
	changes int64

	// The lock of twins guards these.
	cost     time.Duration
	users    int
	problems map[int]*lazy.Value[*twin.Report] // by the number of fixes
	pods     map[string]*lazy.Value[*twin.Explanation]
}

// twins has the snapshot that questions go to.
type twins struct {
	mu      sync.Mutex
	current *snapshot
	// reminder tells the pages when a snapshot that is out of date may be replaced.
	reminder *time.Timer
}

// withTwin calls use with a twin that is as recent as its cost allows.
func (m *mirror) withTwin(use func(*snapshot) error) error {
	s, err := m.acquire()
	if err != nil {
		return err
	}
	defer m.release(s)
	return use(s)
}

func (m *mirror) acquire() (_ *snapshot, err error) {
	t, changes := &m.twins, m.changes.Load()
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.current; s != nil {
		age, rest := time.Since(s.taken), max(minTwinAge, restFactor*s.cost)
		if upToDate := m.Dump != nil || s.changes == changes && age < maxTwinAge; upToDate || age < rest || s.cost == 0 && s.users > 0 {
			if s.users++; !upToDate && t.reminder == nil {
				t.reminder = time.AfterFunc(max(rest-age, minTwinAge), m.remind)
			}
			return s, nil
		} else if s.users == 0 {
			s.Close()
		}
	}
	t.current = nil
	s := &snapshot{Twin: m.Dump, taken: time.Now(), changes: changes, users: 1, problems: map[int]*lazy.Value[*twin.Report]{}, pods: map[string]*lazy.Value[*twin.Explanation]{}}
	if s.Twin == nil {
		if s.Twin, err = twin.New(controlplane.Source{RESTConfig: m.config}, m.Options); err != nil {
			return nil, err
		}
	}
	t.current = s
	return s, nil
}

func (m *mirror) remind() {
	m.twins.mu.Lock()
	m.twins.reminder = nil
	m.twins.mu.Unlock()
	m.update(nil)
}

func (m *mirror) release(s *snapshot) {
	t := &m.twins
	t.mu.Lock()
	defer t.mu.Unlock()
	s.cost = cmp.Or(s.cost, time.Since(s.taken))
	if s.users--; s.users == 0 && s != t.current && m.Dump == nil {
		s.Close()
	}
}

// dropTwin closes the snapshot once nobody uses it.
func (m *mirror) dropTwin() {
	t := &m.twins
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.current; s != nil && s.users == 0 && m.Dump == nil {
		s.Close()
	}
	t.current = nil
}

// recall computes an answer once, however many pages ask.
func recall[K comparable, T any](t *twins, answers map[K]*lazy.Value[T], key K, compute func() (T, error)) (T, error) {
	t.mu.Lock()
	if answers[key] == nil {
		answers[key] = &lazy.Value[T]{}
	}
	answer := answers[key]
	t.mu.Unlock()
	return answer.Get(compute)
}
