// Package snapshot copies a cluster's objects to one file, and back.
//
// The file is a line that gives the format, a gzip stream of JSON lines (a
// Header, then the records), and the SHA-256 of all that.
package snapshot

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	format    = 1
	firstLine = "minicp-snapshot %d\n"
	// maxRevision leaves room to raise one.
	maxRevision = 1 << 62
)

// Header is all of a snapshot but its objects.
type Header struct {
	Revision    int64           `json:"revision"`
	ClockOffset time.Duration   `json:"clockOffset"`
	ProbeState  json.RawMessage `json:"probeState,omitempty"`
	// KubernetesVersion is such as "1.35". Early snapshots lack it.
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`
}

type record struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
	// Expires is set for an object with a time to live, which is an Event.
	Expires bool `json:"expires,omitempty"`
}

func write(out io.Writer, header Header, records func(add func(record) error) error) error {
	sum := sha256.New()
	summed := io.MultiWriter(out, sum)
	if _, err := fmt.Fprintf(summed, firstLine, format); err != nil {
		return err
	}
	packed := gzip.NewWriter(summed)
	lines := json.NewEncoder(packed)
	if err := lines.Encode(header); err != nil {
		return err
	}
	if err := errors.Join(records(func(r record) error { return lines.Encode(r) }), packed.Close()); err != nil {
		return err
	}
	_, err := out.Write(sum.Sum(nil))
	return err
}

// File is a snapshot that has been read through and found whole.
type File struct {
	Header
	// Objects is how many it holds.
	Objects int
	body    *io.SectionReader
}

// Open checks a snapshot. Its errors complete a sentence that starts with the file's name.
func Open(in io.ReaderAt, size int64) (*File, error) {
	line, _ := bufio.NewReader(io.NewSectionReader(in, 0, 64)).ReadString('\n')
	var version int
	if _, err := fmt.Sscanf(line, firstLine, &version); err != nil || version < 1 {
		return nil, errors.New("is no minicp snapshot")
	}
	if version > format {
		return nil, fmt.Errorf("has format %d, and this minicp reads up to format %d: upgrade minicp", version, format)
	}
	start, end := int64(len(line)), size-sha256.Size
	if end < start {
		return nil, errors.New("is damaged: it is cut short")
	}
	sum, want := sha256.New(), make([]byte, sha256.Size)
	_, err := io.Copy(sum, io.NewSectionReader(in, 0, end))
	if err == nil {
		_, err = io.ReadFull(io.NewSectionReader(in, end, sha256.Size), want)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	if !bytes.Equal(sum.Sum(nil), want) {
		return nil, errors.New("is damaged: it fails its checksum")
	}
	f := &File{body: io.NewSectionReader(in, start, end-start)}
	if err := f.each(func(record) error { f.Objects++; return nil }); err != nil {
		return nil, fmt.Errorf("is damaged: %w", err)
	}
	if f.Revision < 0 || f.Revision > maxRevision || f.ClockOffset < 0 {
		return nil, errors.New("is damaged: its revision or its clock is out of range")
	}
	return f, nil
}

// Visit passes each object's key and stored value to visit.
func (f *File) Visit(visit func(key string, value []byte)) error {
	return f.each(func(r record) error {
		visit(r.Key, r.Value)
		return nil
	})
}

func (f *File) each(visit func(record) error) error {
	packed, err := gzip.NewReader(io.NewSectionReader(f.body, 0, f.body.Size()))
	if err != nil {
		return err
	}
	lines := json.NewDecoder(packed)
	if err := lines.Decode(&f.Header); err != nil {
		return err
	}
	for {
		var r record
		if err := lines.Decode(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if r.Key == "" {
			return errors.New("an object has no key")
		}
		if err := visit(r); err != nil {
			return err
		}
	}
}
