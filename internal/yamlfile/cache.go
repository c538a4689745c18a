package yamlfile

import (
	"crypto/sha256"
	"sync"
)

const (
	// Sections of between these sizes are remembered. They are CRDs as a rule, which a test suite reads for every cluster.
	minCachedBytes = 16 << 10
	maxCachedBytes = 4 << 20
	maxCachedTotal = 32 << 20
)

// converted holds the JSON of large sections by their digest, for the whole process.
var converted struct {
	sync.Mutex
	values map[[sha256.Size]byte][][]byte
	bytes  int
}

// cachedSection is section for text that may have been read before. The result must not be changed.
func (r *Reader) cachedSection(text []byte) ([][]byte, error) {
	if len(text) < minCachedBytes || len(text) > maxCachedBytes {
		return r.section(text)
	}
	digest := sha256.Sum256(text)
	converted.Lock()
	values := converted.values[digest]
	converted.Unlock()
	if values != nil {
		return values, nil
	}
	before := r.aliases
	values, err := r.section(text)
	// Aliases count against the limit of each reader.
	if err != nil || r.aliases != before {
		return values, err
	}
	converted.Lock()
	defer converted.Unlock()
	if converted.bytes += len(text); converted.values == nil || converted.bytes > maxCachedTotal {
		converted.values, converted.bytes = map[[sha256.Size]byte][][]byte{}, len(text)
	}
	converted.values[digest] = values
	return values, nil
}
