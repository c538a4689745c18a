package snapshot

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"testing"
)

func sample(t testing.TB) []byte {
	var out bytes.Buffer
	if err := write(&out, Header{Revision: 7}, func(add func(record) error) error {
		return add(record{Key: "/registry/core/secrets/a/b", Value: []byte{0, 255}})
	}); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func open(data []byte) (*File, error) { return Open(bytes.NewReader(data), int64(len(data))) }

func TestEveryFlippedBitAndCutIsRefused(t *testing.T) {
	whole := sample(t)
	if f, err := open(whole); err != nil || f.Revision != 7 || f.Objects != 1 {
		t.Fatalf("got %+v, %v", f, err)
	}
	for i := range whole {
		if _, err := open(whole[:i]); err == nil {
			t.Errorf("a file cut at %d was taken", i)
		}
		for bit := range 8 {
			changed := slices.Clone(whole)
			changed[i] ^= 1 << bit
			if _, err := open(changed); err == nil {
				t.Errorf("a file with bit %d of byte %d flipped was taken", bit, i)
			}
		}
	}
}

func FuzzOpen(f *testing.F) {
	whole := sample(f)
	f.Add(whole[:len(whole)-sha256.Size])
	f.Add([]byte("minicp-snapshot 1\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		// With the right checksum, the input reaches the parser.
		sum := sha256.Sum256(data)
		file, err := open(slices.Concat(data, sum[:]))
		if err != nil {
			return
		}
		count := 0
		if err := file.each(func(record) error { count++; return nil }); err != nil || count != file.Objects {
			t.Errorf("a file that was taken gave %d of %d objects, and %v", count, file.Objects, err)
		}
	})
}
