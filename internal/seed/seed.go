// Package seed derives a cluster's generated names, UIDs and other random choices from one number.
//
// Each value depends only on the seed, on what it is for, and on how many values were drawn for that before. So adding
// a workload to a cluster does not rename the pods of another.
package seed

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/types"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
)

const (
	// A generated suffix has the length and the letters that it has in Kubernetes.
	suffixLength  = 5
	suffixLetters = "bcdfghjklmnpqrstvwxz2456789"
	suffixes      = 27 * 27 * 27 * 27 * 27
	// maxCounters bounds a Source's memory for one kind. Purposes that share a counter skip the same values on every run.
	maxCounters = 1 << 20
)

// Source makes the choices of one cluster. A nil Source makes them at random.
type Source struct {
	prefix string

	mu    sync.Mutex
	drawn map[counter]uint64
}

// counter keeps the UIDs of each kind apart. Events have other names on every run, and must not make pods skip a value.
type counter struct {
	kind  string
	index uint32
}

// New returns nil for the seed 0. epoch must differ for each start on the same data, so that no UID is used twice.
func New(seed uint64, epoch int64) *Source {
	if seed == 0 {
		return nil
	}
	return &Source{prefix: fmt.Sprint(seed, epoch), drawn: map[counter]uint64{}}
}

func (s *Source) hash(purpose ...string) [sha256.Size]byte {
	return sha256.Sum256([]byte(s.prefix + "\x00" + strings.Join(purpose, "\x00")))
}

// draw returns the hash of a purpose, and how often that was drawn before.
func (s *Source) draw(kind string, purpose ...string) (hash [sha256.Size]byte, count uint64) {
	hash = s.hash(purpose...)
	key := counter{kind, binary.LittleEndian.Uint32(hash[16:]) % maxCounters}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drawn[key]++
	return hash, s.drawn[key] - 1
}

// Suffix returns the next suffix for a generated name. A purpose gets none twice before it has had them all.
func (s *Source) Suffix(purpose ...string) string {
	if s == nil {
		return utilrand.String(suffixLength)
	}
	hash, count := s.draw("", purpose...)
	// The stride is no multiple of 3, so it visits every suffix.
	start, stride := binary.LittleEndian.Uint64(hash[:])%suffixes, binary.LittleEndian.Uint64(hash[8:])%(suffixes/3)*3+1
	index, suffix := start+count%suffixes*stride, make([]byte, suffixLength)
	for i := range suffix {
		suffix[i], index = suffixLetters[index%uint64(len(suffixLetters))], index/uint64(len(suffixLetters))
	}
	return string(suffix)
}

// UID returns the UID for the next object of that kind and name. s must not be nil.
func (s *Source) UID(kind, namespace, name string) types.UID {
	hash, count := s.draw(kind, "uid", kind, namespace, name)
	return types.UID(uuid.NewHash(sha256.New(), uuid.Nil, binary.LittleEndian.AppendUint64(hash[:], count), 4).String())
}

// IntN returns a number in [0, n), which is always the same for one purpose.
func (s *Source) IntN(n int, purpose ...string) int {
	if s == nil {
		return rand.IntN(n)
	}
	hash := s.hash(purpose...)
	return int(binary.LittleEndian.Uint64(hash[:]) % uint64(n))
}
